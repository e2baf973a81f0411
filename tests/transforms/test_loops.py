"""Transformations of loops and states."""

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Alloc, Branch, For, Library, Loop, Map, State, Tasklet, View
from headrace.transforms.cleanup.dead_code import DeadCodeElimination
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.cleanup.state_fusion import StateFusion
from headrace.transforms.loops.loop_into_map import MoveLoopIntoMap
from headrace.transforms.loops.loop_peeling import LoopPeeling
from headrace.transforms.loops.loop_to_map import LoopToMap
from headrace.transforms.loops.unroll import LoopUnroll
from headrace.transforms.storage.contraction import Contraction
from headrace.transforms.storage.producer_inlining import ProducerInlining
from tests.support import sample
from tests.transforms.support import behaves, nodes, refuses, sdfg_of


def prefix(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]


def until_negative(a):
    total = 0.0
    for i in range(len(a)):
        if a[i] < -1:
            break
        if a[i] < 0:
            continue
        total = total * 0.5 + a[i]
    return total


def test_a_loop_becomes_a_map_with_its_reduction():
    def f(a, b):
        total = 0.0
        for i in range(len(a)):
            b[i] = 2 * a[i]
            total += a[i]
        return total

    args = sample(20), sample(20, seed=1)
    sdfg = sdfg_of(f, *args).apply(LoopToMap, "i")
    assert not nodes(sdfg, Loop) and any(x.wcr for x in nodes(sdfg, Tasklet))
    behaves(sdfg, f, *args, natively=False)


def test_an_ordered_loop_stays_a_loop():
    refuses(sdfg_of(prefix, sample(20)), LoopToMap, "flow dependence on a at distance 1")
    refuses(sdfg_of(until_negative, sample(20)), LoopToMap, "can end early")


def test_a_loop_moves_into_its_map_even_where_that_would_not_pay():
    def f(a):
        for k in range(1, len(a)):
            for i in range(a.shape[1]):
                a[k, i] += a[k - 1, i]

    sdfg = sdfg_of(f, sample(20, 21))
    refuses(sdfg, MoveLoopIntoMap, "not one map", "k")
    sdfg.apply(LoopToMap, "i").apply(MoveLoopIntoMap, "k")
    assert [type(x) for x in nodes(sdfg, For)] == [Map, Loop]
    behaves(sdfg, f, sample(20, 21), natively=False)


def test_a_loop_moves_into_a_map_that_reduces():
    def f(a):
        total = 0.0
        for k in range(len(a)):
            for i in range(a.shape[1]):
                total += a[k, i]
        return total

    sdfg = sdfg_of(f, sample(20, 21)).apply(LoopToMap, "i").apply(MoveLoopIntoMap, "k")
    assert [type(x) for x in nodes(sdfg, For)] == [Map, Loop]
    behaves(sdfg, f, sample(20, 21), natively=False)


def test_a_loop_stays_outside_a_map_whose_iterations_it_connects():
    def f(a):
        for k in range(1, len(a)):
            for i in range(1, a.shape[1]):
                a[k, i] = a[k - 1, i - 1]

    refuses(sdfg_of(f, sample(20, 21)).apply(LoopToMap, "i"), MoveLoopIntoMap, "would carry")


def test_a_constant_loop_unrolls_wholly():
    def f(a):
        for i in range(1, 18):
            a[i] += a[i - 1]

    sdfg = sdfg_of(f, sample(20))
    refuses(sdfg, LoopUnroll(18), "fewer than 18")
    sdfg.apply(LoopUnroll)
    assert not nodes(sdfg, For) and len(nodes(sdfg, Tasklet)) == 17
    behaves(sdfg, f, sample(20), natively=False)


def test_unrolling_refuses_unknown_and_huge_counts():
    def f(a):
        for _ in range(10**9):
            a[0] += a[1]

    refuses(sdfg_of(prefix, sample(20)), LoopUnroll, "give a factor")
    refuses(sdfg_of(f, sample(20)), LoopUnroll, "too much code")


@pytest.mark.parametrize("function", [prefix, until_negative])
@pytest.mark.parametrize(
    ("rewrite", "loops"),
    [(LoopUnroll(3), 2), (LoopPeeling(2), 1), (LoopPeeling(3, begin=False), 1)],
    ids=repr,
)
def test_every_number_of_iterations_survives(function, rewrite, loops):
    sdfg = sdfg_of(function, sample(20))
    before = len(nodes(sdfg, Tasklet))
    sdfg.apply(rewrite, "i")
    assert len(nodes(sdfg, Loop)) == loops and len(nodes(sdfg, Tasklet)) >= before + 2
    for n in range(function is until_negative, 9):
        behaves(sdfg, function, sample(n), natively=False)


def test_an_unrolled_map_stays_a_map():
    def f(a, b):
        b[:] = a * 2

    sdfg = sdfg_of(f, sample(20), sample(20)).apply(LoopUnroll(4))
    assert [len(x.body) for x in nodes(sdfg, Map)] == [4, 1]
    behaves(sdfg, f, sample(23), sample(23, seed=1))


def test_unrolled_views_know_that_they_share_memory():
    def f(u):
        for _ in range(3):
            u = u[::-1] * 2 + u
        return u

    sdfg = sdfg_of(f, sample(20)).apply(LoopUnroll, "step")
    first, *later = (x.container for x in nodes(sdfg, View))
    assert later and all(first.name in x.aliases for x in later)
    behaves(sdfg.optimize(), f, sample(20))


def test_peeling_needs_no_test_where_the_iterations_exist():
    def f(a):
        for i in range(4):
            a[i] += a[i + 1]

    sdfg = sdfg_of(f, sample(20))
    refuses(sdfg, LoopPeeling(5), "fewer iterations")
    sdfg.apply(LoopPeeling(2))
    assert not nodes(sdfg, Branch) and "loop i in 2:4" in repr(sdfg)
    behaves(sdfg, f, sample(20), natively=False)


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (LoopUnroll, "factor", 1),
        (LoopUnroll, "factor", 2.0),
        (LoopPeeling, "count", 0),
        (LoopPeeling, "begin", "end"),
        (ExpandLibrary, "implementation", 3),
    ],
)
def test_bad_options_are_named(kind, option, value):
    with pytest.raises(ValueError, match=option):
        kind(**{option: value})


def test_states_fuse_up_to_control_flow():
    def f(a, b):
        a += 1
        b += a
        for i in range(1, len(a)):
            a[i] += a[i - 1]
        b *= a

    args = sample(20), sample(20, seed=1)
    sdfg = hr.jit(f).to_sdfg(*args, simplify=False)
    first, second, *_, last = (x.title for x in nodes(sdfg, State))
    refuses(sdfg, StateFusion, "first state", first)
    refuses(sdfg, StateFusion, "control flow", last)
    before = repr(sdfg).count("state:")
    assert repr(sdfg.apply(StateFusion, second)).count("state:") == before - 1
    behaves(sdfg, f, *args, natively=False)


def test_dead_code_goes_and_checks_stay():
    def f(a, where):
        unused = np.zeros(len(a))
        unused[where[0]] = 1
        a += 1

    args = sample(20), np.arange(20)
    sdfg = hr.jit(f).to_sdfg(*args, simplify=False)
    assert nodes(sdfg, Alloc)
    sdfg.apply(DeadCodeElimination)
    assert not nodes(sdfg, Alloc) and "IndexError" in repr(sdfg)
    refuses(sdfg, DeadCodeElimination, "change nothing")
    behaves(sdfg, f, *args, natively=False)


def test_a_library_node_expands_as_asked():
    def f(a, b):
        return a @ b

    args = sample(20, 21, dtype=np.int64), sample(21, 22, dtype=np.int64)
    sdfg = sdfg_of(f, *args)
    refuses(sdfg, ExpandLibrary("blas"), "no implementation of MatMul applies .blas: ")
    refuses(sdfg, ExpandLibrary("fastest"), "not one of .*portable")
    sdfg.apply(ExpandLibrary("portable"))
    assert not nodes(sdfg, Library) and nodes(sdfg, Map)
    behaves(sdfg, f, *args, natively=False)


def test_a_transient_contracts_unless_iterations_share_it():
    def f(a, b):
        row, history = np.empty(a.shape), np.empty(a.shape)
        for i in range(len(a)):
            row[i] = a[i] * 2
            history[i] = row[i, ::-1]
            b[i] = history[i // 2]

    args = sample(20, 21), sample(20, 21, seed=1)
    sdfg = sdfg_of(f, *args).apply(Contraction)
    assert sorted(len(x.container.shape) for x in nodes(sdfg, Alloc)) == [1, 2]
    refuses(sdfg, Contraction, "iterations of i share elements")
    behaves(sdfg, f, *args, natively=False)


def test_a_producer_is_inlined_even_where_that_would_not_pay():
    def f(a, b):
        t = np.exp(a)
        for i in range(len(b)):
            for j in range(len(a)):
                b[i] += t[j]

    args = sample(20), sample(21)
    sdfg = sdfg_of(f, *args).apply(ProducerInlining)
    assert not nodes(sdfg, Alloc)
    behaves(sdfg, f, *args, natively=False)


def test_a_producer_whose_input_changes_stays():
    def f(a, b):
        t = np.exp(a)
        a[0] = 1
        b[:] = t

    refuses(sdfg_of(f, sample(20), sample(20)), ProducerInlining, "changes before it is read")
