"""Gives each iteration of a loop its own copy of a scratch array that it fills before it reads.

alloc t[m]                       loop i:
loop i:                            alloc t[m]
  map j: t[j] = ...       ->       map j: t[j] = ...
  ... = t[k]                       ... = t[k]
"""

from dataclasses import replace

from headrace.ir import Alloc, For, Loop, Trait, effects, own_reads
from headrace.transforms.core.base import Cursor, Policy
from headrace.transforms.primitives.storage import privatize


class Privatization(Policy):
    candidates = Alloc
    _needs = Trait.ARRAY

    def apply(self, cursor: Cursor[Alloc]) -> None:
        alloc, context = cursor.node, cursor.context
        name = alloc.container.name
        *earlier, last = cursor.users(name) or [cursor.index]
        if not isinstance(outermost := cursor.nodes[last], Loop):
            return
        if any(name in effects(cursor.nodes[k]).reads for k in earlier):
            return

        def innermost(loop: For) -> For:
            """The innermost loop that can own the array does."""
            context.facts.enter(loop)
            user, *others = (node for node in loop.body if effects(node).touches(name))
            if not others and isinstance(user, Loop) and name not in own_reads(user):
                with context.attempt():
                    new = innermost(user)
                    return replace(loop, body=tuple(new if x is user else x for x in loop.body))
            return privatize(context, loop, alloc)

        if name in effects(outermost).reads:
            cursor.replace_ahead(last, innermost(outermost))
            cursor.replace([alloc])
