"""Tiles a nest that walks one array along its rows and another down its columns, at any rank.

map i, j, k: b[i, j, k] = a[k, j, i]    ->    map j, tile_i, tile_k: map i, k in this tile: ...
"""

from headrace.analysis.conflicts import is_straight
from headrace.analysis.strides import FAR, UNIT, stride_class
from headrace.expr import index, value_of
from headrace.ir import Map, Trait, block_memlets, effects, is_steady, renest, unnest
from headrace.transforms.core.base import Cursor, Policy
from headrace.transforms.primitives.ordering import reorder, tile


class TransposeTiling(Policy):
    candidates = Map
    inner_first = True
    _is_optional = True

    def apply(self, cursor: Cursor) -> None:
        context, (loops, body) = cursor.context, unnest(cursor.node)
        (outer, *between), inner, seen = loops, loops[-1], effects(cursor.node)
        if not between or not is_straight(inner) or seen.traits & (Trait.SCHEDULED | Trait.UPDATE):
            return None
        usual = context.thresholds.transpose_tile
        is_long = all((value_of(x.extent) or 2 * usual) >= 2 * usual for x in (outer, inner))
        if not is_long or not all(is_steady(x, outer) for x in loops):
            return None
        for memlet in block_memlets(body):
            container = context.containers[memlet.container]
            along, across = (stride_class(memlet, x.symbol, container) for x in (inner, outer))
            if along >= FAR and across == UNIT:
                order = [*between[:-1], outer, inner]
                nest = reorder(context, loops, body, order) if between[1:] else outer
                size, pair = index(context.choose_size("tile", usual)), unnest(nest)[0][-2:]
                return cursor.replace(renest(order[:-2], tile(context, pair, [size, size])))
        return None
