"""Cuts a map into strips, or a nest of maps into tiles.

    map i in 0:n:              map tile_i in 0:(n + 63) // 64:
      b[i] = a[i]      ->        map i in 0:minimum(64, n - 64 * tile_i):
                                   b[64 * tile_i + i] = a[64 * tile_i + i]

The maps inside a tile keep their names, and count from the tile's corner.
"""

from dataclasses import dataclass

from headrace.expr import at_most, index
from headrace.ir import Map, unnest
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.core.options import require_count, require_flag
from headrace.transforms.primitives.ordering import tile
from headrace.transforms.primitives.splitting import ceiling


@dataclass(frozen=True)
class StripMining(Transformation):
    """Strips of `size` iterations, or else `count` strips. With neither, the size is 64."""

    size: int | None = None
    count: int | None = None

    candidates = Map

    def _check_options(self) -> None:
        if self.size is not None and self.count is not None:
            raise ValueError("StripMining takes a size or a count, not both")
        for name, value in (("size", self.size), ("count", self.count)):
            if value is not None:
                require_count(name, value)

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        size = ceiling(loop.extent, self.count) if self.count else index(self.size or 64)
        if context.facts.proves(at_most(loop.extent, size)):
            raise Refusal("one strip would hold all of its iterations")
        cursor.replace(tile(context, [loop], [size], count=self.count))


@dataclass(frozen=True)
class MapTiling(Transformation):
    """Tiles as many maps of a nest as there are `tile_sizes`.

    With `separate_remainder`, full tiles have constant extents, and the others run a copy.
    """

    tile_sizes: tuple[int, ...] = (64, 64)
    separate_remainder: bool = False

    candidates = Map

    def _check_options(self) -> None:
        if not (isinstance(sizes := self.tile_sizes, tuple) and sizes):
            raise ValueError(f"tile_sizes must be a tuple of one size per map, not {sizes!r}")
        for size in sizes:
            require_count("each of tile_sizes", size)
        require_flag("separate_remainder", self.separate_remainder)

    def apply(self, cursor: Cursor) -> None:
        loops, rank = unnest(cursor.node)[0], len(self.tile_sizes)
        if len(loops) < rank:
            raise Refusal(f"there are {rank} sizes, but the nest is only {len(loops)} deep")
        loops, sizes = loops[:rank], [index(size) for size in self.tile_sizes]
        cursor.replace(tile(cursor.context, loops, sizes, self.separate_remainder))
