import numpy as np
import pytest

import headrace as hr
from headrace.expr import index
from headrace.ir import Alloc, Branch, Loop, Map, Push, Tasklet, containers, effects, memlets
from headrace.library import Copy, MatMul
from headrace.transforms.loops.loop_to_map import LoopToMap, MapToForLoop
from headrace.transforms.loops.tiling import MapTiling, StripMining
from headrace.transforms.storage.copies import CopyToMap
from headrace.transforms.storage.double_buffering import DoubleBuffering
from headrace.transforms.storage.duplicate_reads import DuplicateReadRemoval
from headrace.transforms.storage.local_storage import (
    AccumulateTransient,
    InLocalStorage,
    OutLocalStorage,
)
from headrace.transforms.storage.redundant_copy import RedundantCopyRemoval
from headrace.transforms.storage.rolling_buffer import RollingBuffer
from headrace.transforms.storage.stream_transient import StreamTransient
from tests.transforms.support import behaves, nodes, refuses, sdfg_of


def arrays(*shapes):
    generator = np.random.default_rng(0)
    return [generator.random(shape) for shape in shapes]


def mapped(function, *args):
    sdfg = sdfg_of(function, *args)
    sdfg.apply_repeatedly(LoopToMap)
    return sdfg


def shape_of(sdfg, name):
    return containers(sdfg._graph)[name].shape


VECTORS = arrays(21, 21)
GRIDS = arrays((15, 14), (15, 14))
FACTORS = arrays((13, 15), (15, 14), (13, 14))


def product(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def smooth(a, b):
    b[1:-1] = a[:-2] + a[2:]


# Local storage


@pytest.mark.parametrize("separate_remainder", [False, True])
def test_panels_and_a_register_tile_have_constant_sizes(separate_remainder):
    sdfg = mapped(product, *FACTORS).apply(MapTiling((8, 8, 4)), "i")
    sdfg.apply(MapTiling((2, 4), separate_remainder), "i")
    sdfg.apply(InLocalStorage("a", order=(1, 0)), "tile_i.2").apply(InLocalStorage("b"), "tile_i.2")
    sdfg.apply(AccumulateTransient("c"), "i")
    shapes = [shape_of(sdfg, f"{name}_local") for name in "abc"]
    assert shapes == [(index(m), index(n)) for m, n in [(8, 4), (4, 8), (2, 4)]]
    assert containers(sdfg._graph)["a_local"].order == (1, 0)
    behaves(sdfg, product, *FACTORS, natively=separate_remainder)


def test_a_local_input_holds_the_halo():
    sdfg = sdfg_of(smooth, *VECTORS).apply(StripMining(8)).apply(InLocalStorage("a"), "i")
    assert shape_of(sdfg, "a_local") == (index(10),)
    behaves(sdfg, smooth, *VECTORS, natively=False)


def test_a_conditional_read_is_not_copied_from_out_of_bounds():
    def backward(a, b):
        for i in range(a.shape[0]):
            if i > 0:
                b[i] = a[i - 1]

    sdfg = mapped(backward, *VECTORS).apply(StripMining(8)).apply(InLocalStorage("a"), "i")
    behaves(sdfg, backward, *VECTORS, natively=False)


def test_an_overwritten_output_is_not_copied_in():
    sdfg = sdfg_of(smooth, *VECTORS).apply(StripMining(8)).apply(OutLocalStorage("b"), "i")
    assert [node.outputs[0].container for node in nodes(sdfg, Copy)] == ["b"]
    behaves(sdfg, smooth, *VECTORS)


def masked(a, b):
    for i in range(a.shape[0]):
        if a[i] > 0.5:
            b[i] = 0.0


def strided(a, b):
    b[::2] = a[::2]


@pytest.mark.parametrize("function", [masked, strided])
def test_elements_that_are_not_written_keep_their_values(function):
    sdfg = mapped(function, *VECTORS).apply(StripMining(4)).apply(OutLocalStorage("b"), "i")
    assert [node.outputs[0].container for node in nodes(sdfg, Copy)] == ["b_local", "b"]
    behaves(sdfg, function, *VECTORS, natively=False)


def test_a_box_may_not_hold_what_another_iteration_writes():
    def interleaved(a, b):
        for i in range(2):
            for j in range(10):
                b[2 * j + i] = a[j]

    refuses(mapped(interleaved, *VECTORS), OutLocalStorage("b"), "iterations of the map i", "j")


def test_local_storage_refuses_the_wrong_direction_and_unknown_names():
    sdfg = sdfg_of(smooth, *VECTORS)
    refuses(sdfg, InLocalStorage("b"), "needs OutLocalStorage")
    refuses(sdfg, OutLocalStorage("a"), "needs InLocalStorage")
    refuses(sdfg, AccumulateTransient("b"), "conflict-resolving")
    refuses(sdfg, InLocalStorage("z"), "z is not among .*: a, b")
    refuses(sdfg, InLocalStorage("a", (1, 0)), "1 axes")


def test_local_storage_refuses_a_loop_that_returns_or_writes_an_alias():
    def search(a, b):
        for i in range(a.shape[0]):
            b[i] = a[i]
            if a[i] > 0.9:
                return

    refuses(sdfg_of(search, *VECTORS), OutLocalStorage("b"), "left before b is written back")
    a = VECTORS[0]
    refuses(sdfg_of(search, a[1:], a[:-1]), InLocalStorage("a"), "share memory")


@pytest.mark.parametrize("options", [{"array": 1}, {"order": (0, 0)}, {"order": "C"}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        InLocalStorage(**options)


def test_accumulating_leaves_untouched_bins_as_they_were():
    def histogram(a, bins):
        for i in range(a.shape[0]):
            bins[int(a[i] * 3)] += a[i]

    args = VECTORS[0], np.full(20, -0.0)
    sdfg = mapped(histogram, *args).apply(StripMining(8)).apply(AccumulateTransient("bins"), "i")
    assert [x.target.container for x in nodes(sdfg, Tasklet) if x.wcr] == ["bins_local", "bins"]
    sdfg(*args)
    assert np.signbit(args[1][3:]).all()
    behaves(sdfg, histogram, *args, natively=False)


def test_a_copy_becomes_maps_with_unit_stride_innermost():
    def double(a, b):
        b[:] = a * 2

    args = [np.asfortranarray(x) for x in GRIDS]
    sdfg = sdfg_of(double, *args).apply(InLocalStorage("a")).apply(CopyToMap)
    inner = nodes(sdfg, Map)[1]
    assert not nodes(sdfg, Copy) and inner.body[0].target.operands[0] is inner.symbol
    behaves(sdfg, double, *args, natively=False)
    refuses(sdfg, CopyToMap, "no candidate")


# Copies


def copied_in(a, b):
    t = a.copy()
    b[:] = t * 2 + t[::-1]


def copied_out(a, b):
    t = a[1:] * 2
    t[0] = 1
    b[:-1, ::-1] = t


def copied_factor(a, b):
    t = a[1:, ::2].T.copy()
    return t @ t.T


def copied_product(a, b):
    b[1:, :].T[:] = a[1:].T @ a[:-1]


@pytest.mark.parametrize("function", [copied_in, copied_out, copied_factor, copied_product])
def test_a_redundant_copy_goes(function):
    sdfg = sdfg_of(function, *GRIDS)
    before = len(nodes(sdfg, Alloc))
    sdfg.apply(RedundantCopyRemoval)
    assert len(nodes(sdfg, Alloc)) == before - 1
    behaves(sdfg, function, *GRIDS, natively=bool(nodes(sdfg, MatMul)))


@pytest.mark.parametrize("storage", [InLocalStorage("a"), OutLocalStorage("b")])
def test_removing_a_copy_node_undoes_local_storage(storage):
    def double(a, b):
        b[:] = a * 2

    sdfg = sdfg_of(double, *GRIDS)
    before = repr(sdfg)
    assert repr(sdfg.apply(storage).apply(RedundantCopyRemoval)) == before


def source_changes(a, b):
    t = a.copy()
    a[0] = 0
    b[:] = t + 1


def copy_changes(a, b):
    t = a.copy()
    t[0] = 0
    b[:] = t + 1


def shifted(a, b):
    a[1:] = a[:-1] + 1


def returned(a, b):
    return a.copy()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (source_changes, "may change a"),
        (copy_changes, "writes t after"),
        (shifted, "uses a while"),
        (returned, "as it lies in memory"),
    ],
)
def test_a_needed_copy_stays(function, reason):
    refuses(sdfg_of(function, *VECTORS), RedundantCopyRemoval, reason)


def test_an_element_is_read_once():
    def twice(a, b):
        for i in range(a.shape[0]):
            b[i, 0] = a[i, 0] + 1
            a[i, 1] = 0
            a[i, 0] = a[i, 0] * 2
            b[i, 1] = a[i, 0]

    sdfg = hr.jit(twice).to_sdfg(*GRIDS, simplify=False)

    def reads():
        return sum(x.container == "a" and not x.is_write for x in memlets(nodes(sdfg, Loop)[0]))

    before = reads()
    sdfg.apply(DuplicateReadRemoval)
    assert reads() == before - 1
    behaves(sdfg, twice, *GRIDS, natively=False)
    refuses(sdfg, DuplicateReadRemoval, "may change a.* between its reads")


def test_a_window_is_read_once():
    def twice(a, change):
        s = a[1:].copy()
        if change:
            a[3] = 0
        return s, a[1:].copy()

    def unchanged(a):
        return twice(a, False)

    sdfg = sdfg_of(unchanged, VECTORS[0]).apply(DuplicateReadRemoval)
    assert sum("a" in effects(node).reads for node in sdfg._graph.body) == 1
    behaves(sdfg, unchanged, VECTORS[0], natively=False)
    refuses(sdfg_of(twice, VECTORS[0], True), DuplicateReadRemoval, "before the second copy")


# Rings


def stencil(a, b):
    t = np.exp(a)
    b[1:-1, 1:] = t[:-2, 1:] + t[2:, :-1]


def in_place(a, b):
    t = np.exp(a)
    a[1:-1] = t[:-2] - t[2:]


def recurrence(a, b):
    t = np.empty(a.shape[0])
    t[0], t[1] = 1, 2
    for i in range(2, a.shape[0]):
        t[i] = t[i - 1] + t[i - 2] * a[i, 0]
    return t[-1]


def from_zeros(a, b):
    t = np.zeros_like(a)
    t[0, 1:] = 1
    for i in range(1, a.shape[0]):
        t[i, 1:] += t[i - 1, :-1] * a[i, 1:]
        b[i] = t[i] + 1


def backwards(a, b):
    t = np.ones(a.shape[0])
    for i in range(a.shape[0] - 2, -1, -1):
        t[i] = t[i + 1] * a[i, 0]
    return t[0]


@pytest.mark.parametrize(
    ("function", "size"),
    [(stencil, 3), (in_place, 3), (recurrence, 3), (from_zeros, 2), (backwards, 2)],
)
def test_a_transient_becomes_a_ring(function, size):
    sdfg = sdfg_of(function, *GRIDS).apply(RollingBuffer, "t")
    assert shape_of(sdfg, "t")[0] is index(size)
    behaves(sdfg, function, *GRIDS, natively=function is stencil)
    behaves(sdfg, function, *arrays((2, 14), (2, 14)), natively=False)


def test_a_chain_of_stencils_becomes_one_loop():
    def chain(a, b):
        s = np.exp(a)
        t = s[:-2] + s[2:]
        b[2:-1] = t[1:] - t[:-1]

    sdfg = sdfg_of(chain, *VECTORS).apply(RollingBuffer, "t").apply(RollingBuffer, "s")
    assert (shape_of(sdfg, "s"), shape_of(sdfg, "t")) == ((index(3),), (index(2),))
    assert len(nodes(sdfg, Loop)) == 1
    behaves(sdfg, chain, *VECTORS, natively=False)


def mirrored(a, b):
    t = np.exp(a)
    b[:] = t + t[::-1]


def overtaken(a, b):
    t = np.exp(a)
    a[3:] = t[:-3] + t[1:-2]


def revisited(a, b):
    t = np.exp(a)
    b[1:] = t[1:] + t[:-1]
    return t[0]


@pytest.mark.parametrize(
    ("function", "reason"),
    [(mirrored, "no constant offset"), (overtaken, "may overwrite"), (revisited, "no constant")],
)
def test_no_ring_where_old_elements_are_needed(function, reason):
    refuses(sdfg_of(function, *VECTORS), RollingBuffer, reason, "t")


# Double buffering


def test_the_next_panels_are_copied_first():
    sdfg = mapped(product, *FACTORS).apply(MapTiling((8, 8, 4)), "i")
    sdfg.apply(InLocalStorage("a"), "i").apply(InLocalStorage("b"), "i")
    refuses(sdfg, DoubleBuffering, "MapToForLoop", "tile_k")
    sdfg.apply(MapToForLoop, "tile_k")
    assert sdfg.apply_repeatedly(DoubleBuffering) == 2
    assert shape_of(sdfg, "a_local") == (index(2), index(8), index(4))
    assert [type(node) for node in nodes(sdfg, Loop)[0].body] == [Branch, Branch, Map]
    behaves(sdfg, product, *FACTORS)


def test_no_double_buffering_of_what_the_iteration_before_writes():
    def rows(a, lag):
        for i in range(2, a.shape[0]):
            t = a[i - lag].copy()
            a[i] = t + t[::-1]

    def lagging(a):
        rows(a, 2)

    def following(a):
        rows(a, 1)

    sdfg = sdfg_of(lagging, GRIDS[0]).apply(DoubleBuffering)
    behaves(sdfg, lagging, GRIDS[0], natively=False)
    refuses(sdfg_of(following, GRIDS[0]), DoubleBuffering, "writes a just before")


def test_a_scratch_array_from_before_the_loop_must_be_overwritten():
    def rows(a, b, first):
        t = np.empty(a.shape[1])
        for i in range(a.shape[0]):
            t[first:] = a[i, first:]
            b[i] = t + t[::-1]
            t[0] = 0

    def whole(a, b):
        rows(a, b, 0)

    sdfg = sdfg_of(whole, *GRIDS).apply(DoubleBuffering("t"))
    assert shape_of(sdfg, "t")[0] is index(2)
    behaves(sdfg, whole, *GRIDS, natively=False)
    refuses(sdfg_of(rows, *GRIDS, 1), DoubleBuffering("t"), "the one before left in t")


# Streams

N = hr.symbol("N")


def test_pushes_are_passed_on_once_per_strip():
    @hr.program
    def large(a: hr.float64[N], out: hr.float64[N]):
        found = hr.define_stream(hr.float64, N)
        for i in hr.map[0:N]:
            with hr.tasklet:
                x << a[i]
                kept >> found(-1)
                if x > 0.5:
                    kept = x
        found >> out

    sdfg = large.to_sdfg().apply(StripMining(4)).apply(StreamTransient("found"), "i")
    assert [x.outputs[0].container for x in nodes(sdfg, Push)] == ["found_local", "found"]
    a, out = VECTORS[0], np.zeros(21)
    sdfg(a, out)
    assert sorted(out[out > 0]) == sorted(a[a > 0.5])


def test_pushes_may_not_be_held_back_from_a_loop_that_drains_them():
    @hr.program
    def echo(a: hr.float64[N], out: hr.float64[N]):
        queue = hr.define_stream(hr.float64, N)
        for i in range(N):
            with hr.tasklet:
                x << a[i]
                y >> queue
                y = x
            queue >> out

    refuses(echo.to_sdfg(), StreamTransient, "must see all that has been pushed to queue")


@pytest.mark.parametrize("kind", [InLocalStorage, OutLocalStorage])
def test_an_array_that_a_swapped_name_may_view_is_not_relocated(kind):
    def leapfrog(new, old):
        for _ in range(3):
            new[1:] += old[:-1]
            new, old = old, new

    refuses(sdfg_of(leapfrog, np.ones(5), np.ones(5)), kind("old"), "may be a view of old")
