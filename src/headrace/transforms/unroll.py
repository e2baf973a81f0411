"""Unrolls a loop or a map of a few iterations.

map k in 0:2: c[i, k] = a[i, k]     ->     c[i, 0] = a[i, 0];  c[i, 1] = a[i, 1]
"""

from headrace.analysis.strides import FAR, stride_cost
from headrace.expr import value_of
from headrace.ir import For, block_memlets, clone, effects, walk
from headrace.transforms.base import Cursor, Refusal, Transformation
from headrace.transforms.interchange import SHORT, SHORT_IF_STRIDED

_LARGEST_RESULT = 128


class Unroll(Transformation):
    candidates = For
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, For)
        count = value_of(loop.extent)
        if count is None or count > SHORT_IF_STRIDED:
            return
        cost = stride_cost(set(block_memlets(loop.body)), loop.symbol, context.containers)
        if count > SHORT and cost < FAR:
            raise Refusal("it is better as a loop")
        if not cost and any(isinstance(node, For) for node in walk(loop.body)):
            raise Refusal("its iterations would not fuse")
        if count * effects(loop).size > _LARGEST_RESULT:
            raise Refusal("the code would be too long")
        copies = (
            clone(loop.body, context.names, {loop.symbol: loop.start + k}) for k in range(count)
        )
        cursor.replace(node for copy in copies for node in copy)
