"""Unrolls a loop or a map of a few iterations.

map k in 0:2: c[i, k] = a[i, k]     ->     c[i, 0] = a[i, 0];  c[i, 1] = a[i, 1]
"""

from headrace.analysis.strides import stride_cost
from headrace.expr import value_of
from headrace.ir import For, block_memlets, clone, effects, walk
from headrace.transforms.base import Cursor, Refusal, Transformation
from headrace.transforms.interchange import is_short

_LARGEST_RESULT = 64


class Unroll(Transformation):
    candidates = For
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, For)
        count = value_of(loop.extent)
        if count is None:
            return
        accesses = set(block_memlets(loop.body))
        if not is_short(loop, accesses, context.containers):
            raise Refusal("it is better as a loop")
        cost = stride_cost(accesses, loop.symbol, context.containers)
        if not cost and any(isinstance(node, For) for node in walk(loop.body)):
            raise Refusal("its iterations would not fuse")
        if count * effects(loop).size > _LARGEST_RESULT:
            raise Refusal("the code would be too long")
        copies = (
            clone(loop.body, context.names, {loop.symbol: loop.start + k}) for k in range(count)
        )
        cursor.replace(node for copy in copies for node in copy)
