"""Transformations of writes with conflict resolution."""

import numpy as np
import pytest

import headrace as hr
from headrace.analysis.conflicts import conflicted
from headrace.ir import Alloc, Library, Map, Tasklet
from headrace.transforms.core.base import Context
from headrace.transforms.loops.loop_to_map import LoopToMap
from headrace.transforms.loops.map_fusion import MapFusion
from headrace.transforms.reductions.aug_assign_to_wcr import AugAssignToWCR
from headrace.transforms.reductions.reduce_expansion import ReduceExpansion
from headrace.transforms.reductions.wcr_tiling import WCRTiling
from tests.support import sample
from tests.transforms.support import behaves, nodes, refuses, sdfg_of

N = hr.symbol("N")


def resolutions(sdfg):
    return [x.wcr.name for x in nodes(sdfg, Tasklet) if x.wcr]


def test_updates_become_conflict_resolution():
    def f(a, out):
        for i in range(len(a)):
            out[0] -= a[i]
            out[1] = np.maximum(a[i], out[1])

    sdfg = sdfg_of(f, sample(20), sample(2))
    assert sdfg.apply_repeatedly(AugAssignToWCR) == 2
    assert resolutions(sdfg) == ["add", "maximum"]
    behaves(sdfg, f, sample(20), sample(2), natively=False)


def test_a_user_may_reorder_the_equal_steps_of_an_element_but_not_of_a_scalar():
    def element(t, dt):
        for _ in range(len(dt)):
            t[0] += dt[0]

    def scalar(dt):
        t = 0.0
        for _ in range(len(dt)):
            t += 0.1
        return t

    sdfg = sdfg_of(element, sample(1), sample(9))
    refuses(sdfg, LoopToMap, "flow dependence on t")
    behaves(sdfg.apply(AugAssignToWCR).apply(LoopToMap), element, sample(1), sample(9))
    refuses(sdfg_of(scalar, sample(9)), AugAssignToWCR, "clock")


def test_updates_that_depend_on_their_order_stay():
    def f(a, out):
        for i in range(len(a)):
            out[0] = out[0] * 0.5 + a[i]
            out[1] *= a[i]
            out[2] += out[2]

    def total(a, out):
        for i in range(len(a)):
            out[0] += a[i]

    for reason in ("not one associative", "could overflow", "more than once"):
        refuses(sdfg_of(f, sample(20), sample(3)), AugAssignToWCR, reason)
    refuses(hr.jit(total, strict=True).to_sdfg(sample(20), sample(3)), AugAssignToWCR, "strict")


@pytest.mark.parametrize("axis", [None, 0, 2, (0, 2)])
def test_a_reduction_becomes_one_nest(axis):
    def f(a):
        return a.max(axis=axis, initial=-0.5)

    sdfg = sdfg_of(f, sample(9, 10, 11)).apply(ReduceExpansion)
    assert not nodes(sdfg, Library) and resolutions(sdfg) == ["maximum"]
    behaves(sdfg, f, sample(9, 10, 11), natively=False)


def test_an_expanded_reduction_fuses_with_its_producer():
    def f(a):
        return np.sum(a * a)

    sdfg = sdfg_of(f, sample(20)).apply(ReduceExpansion).apply(MapFusion)
    assert len(nodes(sdfg, Map)) == 1
    behaves(sdfg, f, sample(20), natively=False)


def test_reductions_that_need_care_are_left_to_the_library():
    def total(a):
        return a.sum()

    def product(a):
        return a.prod()

    refuses(sdfg_of(total, sample(20, dtype=np.float16)), ReduceExpansion, "half precision")
    refuses(sdfg_of(product, sample(20)), ReduceExpansion, "could overflow")


def test_conflict_free_maps_move_outward():
    def f(a):
        return a.sum(axis=0)

    sdfg = sdfg_of(f, sample(9, 10, 11)).apply(ReduceExpansion).apply(WCRTiling(4))
    nest = nodes(sdfg, Map)[2:]
    assert [x.symbol.name for x in nest] == ["j", "tile_k", "i", "k"]
    dependences = Context(sdfg._graph, sdfg._settings).dependences
    assert [bool(conflicted(x, dependences)) for x in nest] == [False, False, True, False]
    refuses(sdfg, WCRTiling, "never meet", "j")
    behaves(sdfg, f, sample(9, 10, 11), natively=False)


def test_each_tile_accumulates_on_its_own():
    def f(a, counts, total):
        for i in range(len(a)):
            counts[i * i % 5] += 1
            total[0] += a[i]

    args = sample(23), np.arange(20), sample(1)
    sdfg = sdfg_of(f, *args).apply(LoopToMap).apply(WCRTiling(8))
    tiles = nodes(sdfg, Map)[0]
    own = {x.container.name for x in tiles.body if isinstance(x, Alloc)}
    assert own == {"counts_local", "total_local"}
    behaves(sdfg, f, *args)


def test_a_custom_resolution_is_not_regrouped():
    @hr.program
    def f(a: hr.float64[N], out: hr.float64[1]):
        for i in hr.map[0:N]:
            with hr.tasklet:
                x << a[i]
                y >> out(1, lambda old, new: old + new - old * new)[0]
                y = x

    refuses(f.to_sdfg(), WCRTiling, "cannot be regrouped")
    with pytest.raises(ValueError, match="tile_size"):
        WCRTiling(0)
