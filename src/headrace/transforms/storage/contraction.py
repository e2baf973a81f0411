"""Drops the dimension of a transient that a loop visits one position at a time.

alloc t[n, m]                    map i:
map i:                             alloc t[m]
  map j: t[i, j] = ...     ->      map j: t[j] = ...
  map j: ... = t[i, j]             map j: ... = t[j]
"""

from headrace.ir import Alloc, For, Trait
from headrace.transforms.core.base import Cursor, Policy, Refusal
from headrace.transforms.primitives.storage import contract


class Contraction(Policy):
    candidates = Alloc
    _needs = Trait.ARRAY

    def apply(self, cursor: Cursor[Alloc]) -> None:
        alloc = cursor.node
        if not alloc.container.shape:
            return
        if cursor.context.dependences.is_shared(name := alloc.container.name):
            raise Refusal(f"{name} has another name too")
        users = cursor.users(name)
        if len(users) != 1 or not isinstance(loop := cursor.nodes[users[0]], For):
            raise Refusal(f"{name} is used outside any one loop")
        cursor.replace_ahead(users[0], contract(cursor.context, loop, alloc))
        cursor.replace([])
