"""Writes a reduction as one nest of maps with conflict resolution, which can fuse and be tiled.

s[0:n] = Reduce(a[0:n, 0:m])     ->     map i: s[i] = 0
                                        map i, j: s[i] <add>= a[i, j]
"""

from headrace.expr import FLOAT16, Expr
from headrace.ir import Map, Node, Tasklet, Window, clone, effects, nest
from headrace.library import Reduce
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.loops.map_fusion import fuse_nests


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


class MapReduceFusion(Transformation):
    """Reduces values in the map that computes them.

    map i: t[i] = a[i] * b[i]            s[] = 0
    s[] = Reduce(t[0:n])          ->     map i: t[] = a[i] * b[i];  s[] <add>= t[]
    """

    candidates = Reduce

    def apply(self, cursor: Cursor) -> None:
        node = cursor.node
        assert isinstance(node, Reduce) and isinstance(node.inputs[0], Window)
        data = node.inputs[0].container

        def is_producer(other: Node) -> bool:
            return isinstance(other, Map) and data in effects(other).writes

        if not any(map(is_producer, cursor.nodes[: cursor.index])):
            raise Refusal(f"no map before it in its block writes {data}")
        trial = Cursor(cursor.context, cursor.block, cursor.ancestors)
        trial.index = cursor.index
        ExpandLibrary().apply(trial)
        expansion = range(cursor.index, cursor.index + len(trial.nodes) - len(cursor.nodes) + 1)
        trial.index = next(k for k in expansion if data in effects(trial.nodes[k]).reads)
        if not isinstance(trial.node, Map):
            raise Refusal("it is a reduction of a few terms, or one that must keep its order")
        fuse_nests(trial, is_producer)
        cursor.replace_span(0, None, trial.nodes)
