"""Reduces values in the map that computes them.

map i: t[i] = a[i] * b[i]            s[] = 0
s[] = Reduce(t[0:n])          ->     map i: t[] = a[i] * b[i];  s[] <add>= t[]
"""

from headrace.ir import Map, Node, Window, effects
from headrace.library import Reduce
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.loops.map_fusion import fuse_nests


class MapReduceFusion(Transformation):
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
        cursor.nodes[:] = trial.nodes
