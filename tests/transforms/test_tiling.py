"""Strip-mining, tiling, interchange, and maps as loops."""

import numpy as np
import pytest

from headrace.expr import value_of
from headrace.ir import Branch, Loop, Map
from headrace.transforms.loops.interchange import MapInterchange
from headrace.transforms.loops.loop_to_map import LoopToMap, MapToForLoop
from headrace.transforms.loops.tiling import MapTiling, StripMining
from tests.transforms.support import behaves, nodes, refuses, sdfg_of


def grid(rows, columns):
    return np.arange(rows * columns, dtype=float).reshape(rows, columns)


def with_maps(function, *args):
    sdfg = sdfg_of(function, *args)
    sdfg.apply_repeatedly(LoopToMap)
    return sdfg


def names(sdfg):
    return [node.symbol.name for node in nodes(sdfg, Map)]


def interior(a):
    for i in range(2, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 2):
            a[i, j] += i - 2 * j


def triangle(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] += 1


def gather(a, where):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = where[where[j]]


@pytest.mark.parametrize(
    ("transformation", "maps"),
    [
        (StripMining(size=4), ["tile_i", "i", "j"]),
        (StripMining(count=3), ["tile_i", "i", "j"]),
        (MapTiling((4, 3)), ["tile_i", "tile_j", "i", "j"]),
        (MapTiling((4, 3), True), ["tile_i", "tile_j", "i", "j", "i.2", "j.2"]),
    ],
)
def test_tiles_cover_any_range_once(transformation, maps):
    sdfg = with_maps(interior, grid(20, 20)).apply(transformation, "i")
    assert names(sdfg) == maps
    for shape in [(11, 9), (14, 13), (4, 4), (2, 1), (1, 9)]:
        behaves(sdfg, interior, grid(*shape), natively=shape == (14, 13))


def test_strips_by_count_have_that_count():
    sdfg = with_maps(triangle, grid(20, 20)).apply(StripMining(count=3), "j")
    assert value_of(nodes(sdfg, Map)[1].extent) == 3
    behaves(sdfg, triangle, grid(20, 20), natively=False)


def test_full_tiles_have_constant_extents():
    sdfg = with_maps(interior, grid(20, 20)).apply(MapTiling((4, 3), separate_remainder=True))
    assert [value_of(node.extent) for node in nodes(sdfg, Map)[2:]] == [4, 3, None, None]


def test_tiles_that_divide_need_no_remainder():
    sdfg = with_maps(interior, grid(20, 20)).apply(MapTiling((4, 6), True))
    sdfg.apply(MapTiling((2, 3), True), "i")
    assert len(nodes(sdfg, Branch)) == 1
    behaves(sdfg, interior, grid(14, 17), natively=False)


def test_tiling_refuses():
    refuses(with_maps(triangle, grid(20, 20)), MapTiling((4, 4)), "range of j depends", "i")
    refuses(with_maps(interior, grid(20, 20)), MapTiling((4, 4, 4)), "only 2 deep", "i")
    refuses(with_maps(gather, grid(20, 20), np.arange(20)), MapTiling(), "could fail first", "i")
    strips = with_maps(interior, grid(20, 20)).apply(StripMining(size=4))
    refuses(strips, StripMining(size=8), "one strip", "i")


@pytest.mark.parametrize(
    "make",
    [
        lambda: StripMining(size=0),
        lambda: StripMining(count=2.0),
        lambda: StripMining(size=2, count=2),
        lambda: MapTiling(8),
        lambda: MapTiling((4, -1)),
        lambda: MapTiling((4,), "yes"),
        lambda: MapInterchange("ij"),
        lambda: MapInterchange(("i", "i")),
    ],
)
def test_bad_options_are_named(make):
    with pytest.raises(ValueError, match=r"size|count|order|separate_remainder"):
        make()


def test_named_maps_trade_places():
    sdfg = with_maps(interior, grid(20, 20)).apply(MapTiling((4, 3)))
    sdfg.apply(MapInterchange(("j", "i"))).apply(MapInterchange(("tile_j", "tile_i")))
    assert names(sdfg) == ["tile_j", "tile_i", "j", "i"]
    sdfg.apply(MapInterchange(("j", "tile_i")))
    assert names(sdfg) == ["tile_j", "j", "tile_i", "i"]
    behaves(sdfg, interior, grid(14, 13), natively=False)


def test_interchange_without_an_order_finds_unit_stride():
    sdfg = with_maps(interior, grid(20, 20))
    refuses(sdfg, MapInterchange, "better strides")
    assert names(sdfg.apply(MapInterchange(("j", "i"))).apply(MapInterchange)) == ["i", "j"]


def test_interchange_refuses():
    sdfg = with_maps(triangle, grid(20, 20))
    refuses(sdfg, MapInterchange(("j", "i")), "range of j depends")
    refuses(sdfg, MapInterchange(("k", "i")), "k is not in the perfect nest")
    refuses(sdfg, MapInterchange(("i", "j")), "already")


def test_a_map_becomes_a_loop():
    sdfg = with_maps(triangle, grid(20, 20)).apply(MapToForLoop, "i")
    assert [node.symbol.name for node in nodes(sdfg, Loop)] == ["i"]
    behaves(sdfg, triangle, grid(20, 20), natively=False)
    refuses(sdfg, MapToForLoop, "no candidate at 'i'; it matches at j", "i")
