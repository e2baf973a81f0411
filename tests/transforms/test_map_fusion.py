"""Fusion and fission of maps, and collapsing and expanding a nest."""

from dataclasses import replace

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Alloc, Library, Map, Native
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.loops.fission import MapFission
from headrace.transforms.loops.map_collapse import MapCollapse, MapExpansion
from headrace.transforms.loops.map_fusion import MapFusion
from headrace.transforms.reductions.reduce_expansion import MapReduceFusion
from tests.support import agree
from tests.transforms.support import behaves, interpreted, nodes, refuses, sdfg_of
from tests.transforms.test_tiling import grid, interior, names, triangle, with_maps


def ranks(sdfg):
    return sorted(len(node.container.shape) for node in nodes(sdfg, Alloc))


def two_steps(a, b):
    t = np.empty_like(a)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            t[i, j] = a[i, j] * 2
    for k in range(a.shape[0]):
        for m in range(a.shape[1]):
            b[k, m] = t[k, m] + 1


def test_vertical_fusion_joins_all_levels_and_shrinks_the_temporary():
    sdfg = with_maps(two_steps, grid(20, 20), grid(20, 20)).apply(MapFusion)
    assert (names(sdfg), ranks(sdfg)) == (["i", "j"], [0])
    behaves(sdfg, two_steps, grid(5, 7), grid(5, 7))


def test_fusion_stops_at_a_level_with_a_dependence():
    def differences(a, b):
        t = np.empty_like(a)
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                t[i, j] = a[i, j] ** 2
        for k in range(a.shape[0]):
            for m in range(a.shape[1]):
                b[k, m] = t[k, a.shape[1] - 1 - m]

    sdfg = with_maps(differences, grid(20, 20), grid(20, 20)).apply(MapFusion)
    assert (names(sdfg), ranks(sdfg)) == (["i", "j", "m"], [1])
    behaves(sdfg, differences, grid(5, 7), grid(5, 7), natively=False)
    refuses(sdfg, MapFusion, "dependence on t", "m")


def test_horizontal_fusion():
    def apart(a, b, n):
        for i in range(n):
            a[i] += 1
        for j in range(1, n + 1):
            b[j] *= 2

    sdfg = with_maps(apart, np.ones(20), np.ones(20), 10).apply(MapFusion)
    assert names(sdfg) == ["i"]
    behaves(sdfg, apart, np.arange(9.0), np.arange(9.0), 7, natively=False)


def test_the_earlier_map_can_be_named():
    def three(a, b, c):
        for i in range(len(a)):
            a[i] += 1
        for j in range(len(a)):
            b[j] *= 2
        for k in range(len(a)):
            c[k] = a[k]

    sdfg = with_maps(three, np.ones(20), np.ones(20), np.ones(20)).apply(MapFusion("j"))
    assert [len(node.body) for node in nodes(sdfg, Map)] == [1, 2]
    behaves(sdfg, three, np.arange(9.0), np.arange(9.0), np.ones(9), natively=False)
    with pytest.raises(ValueError, match="name of a map"):
        MapFusion(1)


def test_fusion_into_a_map_with_conflict_resolution():
    def total(a):
        t, s = np.empty_like(a), 0.0
        for i in range(len(a)):
            t[i] = a[i] * a[i]
        for j in range(len(a)):
            s += t[j]
        return s

    sdfg = with_maps(total, np.ones(20)).apply(MapFusion)
    assert (names(sdfg), set(ranks(sdfg))) == (["i"], {0})
    behaves(sdfg, total, np.arange(9.0), natively=False)


def test_fusion_refuses():
    def between(a, b):
        for i in range(len(a)):
            a[i] += 1
        a[0] = a[1]
        for j in range(len(a)):
            b[j] = a[j]

    def shorter(a, b):
        for i in range(len(a)):
            a[i] += 1
        for j in range(len(a) - 1):
            b[j] = a[j]

    refuses(with_maps(between, np.ones(20), np.ones(20)), MapFusion, "cannot move aside")
    refuses(with_maps(shorter, np.ones(20), np.ones(20)), MapFusion, "extents")


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_fusion_into_a_reduction(axis):
    def squares(a):
        return np.sum(a * a, axis=axis)

    sdfg = sdfg_of(squares, grid(20, 20)).apply(MapReduceFusion)
    assert not nodes(sdfg, Library)
    assert max(ranks(sdfg)) == (axis is not None)
    behaves(sdfg, squares, grid(15, 17), natively=axis == 0)


def test_fusion_into_a_reduction_refuses():
    refuses(sdfg_of(lambda a: np.sum(a), grid(20, 20)), MapReduceFusion, "no map before it")
    refuses(sdfg_of(lambda a: np.prod(a + 1), np.ones(20)), MapReduceFusion, "keep its order")


def test_fission_undoes_fusion_level_by_level():
    sdfg = with_maps(two_steps, grid(20, 20), grid(20, 20)).apply(MapFusion)
    refuses(sdfg, MapFission, "one statement", "i")
    assert ranks(sdfg.apply(MapFission, "j")) == [1]
    assert ranks(sdfg.apply(MapFission, "i")) == [2]
    assert len(nodes(sdfg, Map)) == 4
    behaves(sdfg, two_steps, grid(5, 7), grid(5, 7))


def test_fission_saves_a_value_that_is_overwritten():
    def swap(a, b):
        for i in range(3, len(a)):
            old = a[i]
            a[i] = b[i]
            b[i] = old

    sdfg = with_maps(swap, np.ones(20), np.ones(20)).apply(MapFission)
    assert (len(nodes(sdfg, Map)), ranks(sdfg)) == (2, [1])
    for n in (9, 2):
        behaves(sdfg, swap, np.arange(float(n)), -np.ones(n), natively=False)


def test_fission_saves_a_value_that_only_another_definition_uses():
    def square(a, b):
        for i in range(len(a)):
            old = a[i]
            squared = old * old
            a[i] = squared
            b[i] = squared + 1

    sdfg = with_maps(square, np.ones(20), np.ones(20)).apply(MapFission)
    behaves(sdfg, square, np.arange(9.0), np.ones(9), natively=False)


def test_fission_widens_the_operand_of_a_library_node():
    def norms(a, b):
        for i in range(a.shape[0]):
            b[i] = np.sum(a[i] * a[i])

    sdfg = with_maps(norms, grid(20, 20), np.ones(20)).apply(MapFission, "i")
    assert ranks(sdfg) == [1, 2]
    behaves(sdfg, norms, grid(15, 17), np.ones(15))
    behaves(sdfg.apply(ExpandLibrary), norms, grid(15, 17), np.ones(15), natively=False)


def test_fission_keeps_a_check_before_what_relies_on_it():
    def gather(a, b, where):
        for i in range(len(where)):
            b[i] = a[where[i]]

    sdfg = with_maps(gather, np.ones(20), np.ones(20), np.arange(20)).apply(MapFission)
    behaves(sdfg, gather, np.arange(3.0), np.ones(3), np.array([2, -3, 1]), natively=False)
    arguments = np.arange(3.0), np.ones(3), np.array([2, 7, 1])
    agree(gather, *arguments, raises=IndexError, using=interpreted(sdfg))


def test_fission_refuses():
    def ragged(a, b):
        for i in range(a.shape[0]):
            b[i] = np.sum(np.ones(i) * 2)

    def two_errors(a, b, where):
        for i in range(len(where)):
            if a[i] < 0:
                raise ValueError
            b[i] = a[where[i]]

    refuses(with_maps(ragged, grid(20, 20), np.ones(20)), MapFission, "shape of", "i")
    sdfg = with_maps(two_errors, np.ones(20), np.ones(20), np.arange(20))
    refuses(sdfg, MapFission, "another exception")


def test_collapse_and_expansion():
    sdfg = with_maps(interior, grid(20, 20))
    for transformation, maps in [(MapCollapse, ["i_j"]), (MapExpansion, ["i", "j"])]:
        assert names(sdfg.apply(transformation)) == maps
        for shape in [(11, 9), (2, 1), (1, 9), (9, 3)]:
            behaves(sdfg, interior, grid(*shape), natively=transformation is MapCollapse)
    assert "%" not in repr(sdfg)


def test_three_maps_collapse_and_expand():
    def cube(a):
        for i in range(a.shape[0]):
            for j in range(5):
                for k in range(1, 4):
                    a[i, j, k] += i * j - k

    sdfg = with_maps(cube, np.ones((20, 20, 20)))
    for transformation, maps in [(MapCollapse, ["i_j_k"]), (MapExpansion, ["i", "j", "k"])]:
        assert sdfg.apply_repeatedly(transformation) == 2
        assert names(sdfg) == maps
        behaves(sdfg, cube, np.ones((3, 6, 6)), natively=False)


def test_collapse_and_expansion_refuse():
    def pairs(a, b):
        for i in range(len(a)):
            a[i] = b[i // 2]

    refuses(with_maps(triangle, grid(20, 20)), MapCollapse, "extent of j depends on i", "i")
    refuses(with_maps(interior, grid(20, 20)), MapExpansion, "not collapsed")
    refuses(with_maps(pairs, np.ones(20), np.ones(20)), MapExpansion, "whole rows of 2")


def test_a_map_on_one_thread_joins_no_other():
    @hr.program
    def mixed(a: hr.float64[8, 8]):
        for i in hr.map[0:8] @ hr.ScheduleType.Sequential:
            for j in hr.map[0:8]:
                a[i, j] = 1
        for k in hr.map[0:8]:
            a[k, 0] = 2

    refuses(mixed.to_sdfg(), MapFusion, "schedules differ")
    refuses(mixed.to_sdfg(), MapCollapse, "schedules differ", "i")


def test_native_code_with_hidden_state_keeps_its_order():
    noisy = (Native((), (), (), 'puts("a");'), Native((), (), (), 'puts("b");'))
    sdfg = with_maps(two_steps, grid(20, 20), grid(20, 20))
    body = [replace(x, body=noisy) if isinstance(x, Map) else x for x in sdfg._graph.body]
    sdfg = hr.SDFG(replace(sdfg._graph, body=tuple(body)), sdfg._settings)
    refuses(sdfg, MapFusion, "hidden state")
    refuses(sdfg, MapFission, "hidden state")
