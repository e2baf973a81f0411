"""Cuts a map into strips, or a nest of maps into tiles.

    map i in 0:n:              map tile_i in 0:(n + 63) // 64:
      b[i] = a[i]      ->        map i in 0:minimum(64, n - 64 * tile_i):
                                   b[64 * tile_i + i] = a[64 * tile_i + i]

The maps inside a tile keep their names, and count from the tile's corner.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from headrace.expr import (
    ZERO,
    Expr,
    Symbol,
    all_of,
    at_most,
    floor_divide,
    index,
    minimum,
    remainder,
)
from headrace.ir import Block, Branch, For, Map, clone, renest, replace_symbols, stem, unnest
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.core.options import require_count, require_flag
from headrace.transforms.loops.interchange import require_reorderable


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

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        size = _ceiling(loop.extent, self.count) if self.count else index(self.size or 64)
        if context.facts.proves(at_most(loop.extent, size)):
            raise Refusal("one strip would hold all of its iterations")
        cursor.replace(tiled([loop], [size], context, count=self.count))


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
        if rank > 1:
            require_reorderable(cursor.node, loops[::-1])
        cursor.replace(tiled(loops, sizes, cursor.context, self.separate_remainder))


def _ceiling(x: Expr, divisor: Expr | int) -> Expr:
    return floor_divide(x + divisor - 1, divisor)


def tiled(
    loops: Sequence[For],
    sizes: Sequence[Expr],
    context: Context,
    separate_remainder: bool = False,
    count: int | None = None,
) -> Block:
    tiles: list[For] = []
    clipped: list[For] = []
    full: list[For] = []
    fits: list[Expr] = []
    positions: dict[Symbol, Expr] = {}
    for loop, size in zip(loops, sizes, strict=True):
        assert isinstance(loop, Map)
        tile = context.names.symbol(f"tile_{stem(loop.symbol.name)}")
        stop = index(count) if count else _ceiling(loop.extent, size)
        tiles.append(Map(tile, ZERO, stop, (), loop.schedule, source=loop.source))
        positions[loop.symbol] = loop.start + tile * size + loop.symbol
        is_exact = not count and remainder(loop.extent, size) is ZERO
        left = size if is_exact else loop.extent - tile * size
        full.append(replace(loop, start=ZERO, stop=size))
        clipped.append(replace(loop, start=ZERO, stop=size if is_exact else minimum(size, left)))
        fits += [] if is_exact else [at_most(size, left)]
    body = replace_symbols(loops[-1].body, positions)
    inside = renest(clipped, body)
    if separate_remainder and fits:
        rest = clone(inside, context.names, {})
        inside = (Branch(all_of(fits), renest(full, body), rest, source=loops[0].source),)
    return renest(tiles, inside)
