"""Arranges a nest of maps so that its threads never meet, or else meet once a tile.

map i, j: s[j] <add>= a[i, j]     ->     map tile_j, i, j: s[256 * tile_j + j] <add>= ...

map i: s[] <add>= a[i]            ->     map tile_i:
                                           alloc s_local;  s_local[] = 0
                                           map i: s_local[] <add>= a[256 * tile_i + i]
                                           s[] <add>= s_local[]

Of the innermost map only the tiles move outward, so that the inner loop keeps its stride.
"""

from contextlib import suppress
from dataclasses import dataclass

from headrace.analysis.conflicts import conflicted
from headrace.ir import For, Map, declared_name, renest, unnest, with_blocks
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.core.options import require_count
from headrace.transforms.loops.tiling import StripMining
from headrace.transforms.primitives.ordering import reorder
from headrace.transforms.storage.local_storage import AccumulateTransient


@dataclass(frozen=True)
class WCRTiling(Transformation):
    tile_size: int = 256

    candidates = Map

    def _check_options(self) -> None:
        require_count("tile_size", self.tile_size)

    def apply(self, cursor: Cursor[Map]) -> None:
        nest, context = cursor.node, cursor.context
        if not (shared := conflicted(nest, context.dependences)):
            raise Refusal("its iterations never meet in a conflict-resolving write")
        loops, body = unnest(nest)
        free = [loop for loop in loops[1:] if _could_lead(loop, nest, context)]
        if not free:
            return cursor.replace([self._accumulated(nest, shared, cursor)])
        bound = [loop for loop in loops if loop not in free]
        if free[-1] is loops[-1]:
            with suppress(Refusal):  # One that is shorter than a tile moves as a whole.
                (free[-1], strip, *_), _ = unnest(self._strips(loops[-1], context))
                bound, body = [*bound, strip], strip.body
        return cursor.replace(renest(free + bound, body))

    def _strips(self, loop: For, context: Context) -> For:
        cursor = Cursor(context, (loop,), ())
        StripMining(self.tile_size).apply(cursor)
        (tiles,) = cursor.block
        assert isinstance(tiles, For)
        return tiles

    def _accumulated(self, nest: Map, shared: list[str], cursor: Cursor) -> For:
        tiles = self._strips(nest, cursor.context)
        cursor.context.facts.enter(tiles)
        for name in shared:
            inside = Cursor(cursor.context, tiles.body, (*cursor.ancestors_with((tiles,)), tiles))
            inside.index = [*map(declared_name, tiles.body)].index(nest.symbol.name)
            AccumulateTransient(name).apply(inside)
            tiles = with_blocks(tiles, [inside.block])
        return tiles


def _could_lead(loop: For, nest: Map, context: Context) -> bool:
    """Whether it could be the outermost map, and its iterations would then never meet."""
    loops, body = unnest(nest)
    ordered = [loop, *(other for other in loops if other is not loop)]
    with context.attempt():
        leading = reorder(context, loops, body, ordered)
        assert isinstance(leading, Map)
        return not conflicted(leading, context.dependences)
    return False
