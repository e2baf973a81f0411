"""Drops the dimension of a transient that a loop visits one position at a time.

alloc t[n, m]                    map i:
map i:                             alloc t[m]
  map j: t[i, j] = ...     ->      map j: t[j] = ...
  map j: ... = t[i, j]             map j: ... = t[j]
"""

from dataclasses import replace

from headrace.expr import Expr, Load, linear_in, value_of
from headrace.ir import (
    Alloc,
    For,
    Node,
    block_memlets,
    effects,
    operands,
    replace_elements,
    walk,
)
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class Contraction(Transformation):
    candidates = Alloc

    def apply(self, cursor: Cursor) -> None:
        alloc = cursor.node
        assert isinstance(alloc, Alloc)
        old, name = alloc.container, alloc.container.name
        if not old.shape:
            return
        if cursor.context.dependences.is_shared(name):
            raise Refusal(f"{name} has another name too")
        last = cursor.last_use(name)
        users = (
            k for k in range(cursor.index + 1, last + 1) if effects(cursor.nodes[k]).touches(name)
        )
        loop = cursor.nodes[last]
        if next(users, None) != last or not isinstance(loop, For):
            raise Refusal(f"{name} is used outside any one loop")
        dropped = _private_dimension(loop, name, len(old.shape))
        kept = [d for d in range(len(old.shape)) if d != dropped]
        order = tuple(kept.index(d) for d in old.order if d != dropped)
        new = replace(old, shape=tuple(old.shape[d] for d in kept), order=order, given_strides=None)

        def element(load: Load) -> Load:
            return new.at(*(load.operands[d] for d in kept))

        body = (replace(alloc, container=new), *replace_elements(loop.body, name, element))
        cursor.replace_ahead(last, replace(loop, body=body))
        cursor.replace([])


def _private_dimension(loop: For, name: str, rank: int) -> int:
    def touches(node: Node) -> bool:
        return effects(node).touches(name)

    if any(operands(node) and touches(node) for node in walk(loop.body, touches)):
        raise Refusal(f"{name} is needed as an array")
    accesses = [memlet for memlet in block_memlets(loop.body) if memlet.container == name]
    inner = {axis.symbol for memlet in accesses for axis in memlet.axes}
    for d in range(rank):
        indices = {memlet.indices and memlet.indices[d] for memlet in accesses}
        index = indices.pop() if len(indices) == 1 else None
        if isinstance(index, Expr) and inner.isdisjoint(index.symbols):
            line = linear_in(index, loop.symbol)
            if line is not None and value_of(line[0]):
                return d
    raise Refusal(f"iterations of {loop.symbol} share elements of {name}")
