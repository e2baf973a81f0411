"""Tiles a nest that walks one array along its rows and another down its columns.

map i, j: b[i, j] = a[j, i]    ->    map tile_i, tile_j: map i, j in this tile: ...
"""

from headrace.analysis.conflicts import is_straight
from headrace.analysis.strides import FAR, UNIT, stride_class
from headrace.expr import index, value_of
from headrace.ir import Map, Schedule, block_memlets, effects, unnest
from headrace.transforms.core.base import Cursor, Transformation
from headrace.transforms.loops.tiling import tiled


class TransposeTiling(Transformation):
    candidates = Map
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        context, (loops, body) = cursor.context, unnest(cursor.node)
        if len(loops) != 2 or not isinstance(inner := loops[1], Map) or not is_straight(inner):
            return
        outer, seen, tile = loops[0], effects(cursor.node), context.thresholds.transpose_tile
        for loop in loops:
            is_free = getattr(loop, "schedule", None) is Schedule.DEFAULT
            is_fixed = (loop.start.symbols | loop.stop.symbols) <= seen.symbols
            if not (is_free and is_fixed) or (value_of(loop.extent) or 2 * tile) < 2 * tile:
                return
        for memlet in () if seen.resolves_conflicts else block_memlets(body):
            container = context.containers[memlet.container]
            along, across = (stride_class(memlet, x.symbol, container) for x in (inner, outer))
            if along >= FAR and across == UNIT:
                cursor.replace(tiled(loops, [index(tile)] * 2, context))
                return
