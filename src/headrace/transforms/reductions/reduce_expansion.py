"""Writes a reduction as one nest of maps with conflict resolution, which can fuse and be tiled.

s[0:n] = Reduce(a[0:n, 0:m])     ->     map i: s[i] = 0
                                        map i, j: s[i] <add>= a[i, j]
"""

from headrace.expr import FLOAT16, Expr
from headrace.ir import Tasklet, Window, clone, nest
from headrace.library import Reduce
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class ReduceExpansion(Transformation):
    candidates = Reduce

    def apply(self, cursor: Cursor[Reduce]) -> None:
        node, context = cursor.node, cursor.context
        (data, start), (result,), source = node.inputs, node.outputs, node.source
        assert isinstance(data, Window) and isinstance(start, Expr)
        if data.type is FLOAT16:
            raise Refusal("half precision is accumulated in single; use ExpandLibrary")
        if data.type.is_inexact and node.op.name == "multiply":
            raise Refusal("a product could overflow in another order; use ExpandLibrary")
        for dependence in context.dependences.between([data.memlet(False)], [result.memlet(True)]):
            raise Refusal(f"its result overlaps its input in {dependence.first.container}")
        symbols = context.names.indices(len(data.shape))
        kept = [axis for axis in node.order if axis not in node.axes]
        target = result.at(*(symbols[axis] for axis in sorted(kept)))
        fill = nest(symbols, data.shape, [Tasklet(target, start, source=source)], source, kept)
        update = Tasklet(target, data.at(*symbols), node.op, source=source)
        maps = nest(symbols, data.shape, [update], source, node.order)
        cursor.replace([*clone(fill, context.names, {}), *maps])
