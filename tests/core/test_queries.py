"""What users ask of an SDFG, and replacing its symbols and containers."""

import itertools

import numpy as np
import pytest

import headrace as hr
from headrace.analysis import Facts
from headrace.analysis.counting import count_points
from headrace.api import queries
from headrace.expr import ZERO, Symbol, evaluate, floor_divide, minimum
from headrace.ir import Axis, Container, Graph, State, Tasklet, to_text
from headrace.ir.edit import renaming
from headrace.transforms.core.base import Refusal
from tests.support import sample
from tests.transforms.support import behaves, sdfg_of

N, M = hr.symbol("N"), hr.symbol("M")
n, m, i, j, k = map(Symbol, "nmijk")


def points(axes, values):
    if not axes:
        return 1
    span = range(evaluate(axes[0].start, values), evaluate(axes[0].stop, values))
    return sum(points(axes[1:], values | {axes[0].symbol: x}) for x in span)


@pytest.mark.parametrize(
    ("bounds", "is_exact"),
    [
        ([(ZERO, n), (m, n)], True),
        ([(ZERO, n), (ZERO, i), (j, i + 1)], True),
        ([(ZERO, n), (i + 2, m)], True),
        ([(-m, n), (2 * i, m), (j, n - i)], True),
        ([(ZERO, floor_divide(n + 2, 3)), (ZERO, minimum(3, n - 3 * i))], True),
        ([(ZERO, n), (ZERO, floor_divide(i, 2))], False),
    ],
)
def test_counts_hold_for_all_sizes(bounds, is_exact):
    axes = [Axis(symbol, *ends) for symbol, ends in zip((i, j, k), bounds, strict=False)]
    count, claims_exact = count_points(axes, Facts())
    assert claims_exact == is_exact
    for sizes in itertools.product(range(-2, 8), repeat=2):
        values = dict(zip((n, m), sizes, strict=True))
        excess = evaluate(count, values) - points(axes, values)
        assert excess == 0 if is_exact else excess >= 0


def executions(sdfg):
    """Of the states that write to `out`, by the position that they write to."""
    return {
        edge.memlet.subset[0].start.evaluate(): state.executions
        for state in sdfg.states()
        for edge in state.edges
        if edge.memlet.container == "out" and edge.consumer is None
    }


def test_how_often_states_execute():
    def nest(a, out):
        out[0] += 1
        for i in range(len(a)):
            for j in range(i):
                out[1] += 1
                if a[j] > 0:
                    out[2] += 1
                    continue
            out[3] += 1
        for i in range(len(a)):
            out[4] += 1
            if a[i] > 1:
                break
        while out[5] < 3:
            out[5] += 1

    sdfg = sdfg_of(nest, sample(12), np.zeros(12)).replace("a_n0", "N")
    counts = executions(sdfg)
    assert counts[0] == (1, True) and counts[5] == (None, False)
    at_ten = [(counts[x].value.evaluate({N: 10}), counts[x].is_exact) for x in (1, 2, 3, 4)]
    assert at_ten == [(45, True), (45, False), (10, True), (10, False)]
    assert [repr(counts[x]) for x in (3, 4, 5)] == ["N", "at most N", "unknown"]
    with pytest.raises(TypeError, match="needs a value for N"):
        counts[3].value.evaluate(M=1)


def test_states_are_found_by_name():
    x = Container("x", n.type)
    graph = Graph("g", (x,), (), (State("start"), State("fill"), Tasklet(x.at(), ZERO)))
    assert [(x.label, len(x.nodes)) for x in queries.states(graph)] == [("start", 0), ("fill", 1)]
    assert "state fill:" in to_text(graph)
    with pytest.raises(ValueError, match=r"no state 'end'; its states are \['start', 'fill'\]"):
        queries.state(graph, "end")


def test_edges_and_memlets():
    def blend(a, out):
        out[1:] = a[:-1, ::-1]
        a[0] = out[1]

    sdfg = sdfg_of(blend, sample(11, 12), sample(11, 12)).replace({"a_n0": "N", "a_n1": "M"})
    (state,) = sdfg.states()
    first, second = state.nodes
    flows = [(x.producer, x.consumer, x.memlet.container) for x in state.edges]
    assert flows == [
        (None, first, "a"),
        (first, second, "out"),
        (first, None, "out"),
        (second, None, "a"),
    ]
    memlet = state.edges[0].memlet
    outer, inner = memlet.maps
    assert (first.kind, first.label) == ("Map", outer)
    assert memlet.volume == (1, True)
    assert repr(memlet.propagate(inner)) == f"a[{outer}, 0:M]"
    assert repr(memlet.propagate()) == "a[0:N - 1, 0:M]"
    assert memlet.propagate().volume.value.evaluate(N=5, M=3) == 12
    assert (repr(memlet.stride(outer)), memlet.stride(inner)) == ("M", -1)
    with pytest.raises(ValueError, match="not inside the map"):
        memlet.propagate("z")
    assert sdfg.free_symbols == {"N", "M"}
    assert repr(sdfg.arrays["a"][1:]) == "((N, M), (M, 1), False)"


def test_a_memlet_that_data_steers():
    def gather(a, where, out):
        out[:] = a.take(where, mode="clip")

    sdfg = sdfg_of(gather, sample(12), np.arange(11), sample(11))
    memlet = next(x.memlet for s in sdfg.states() for x in s.edges if x.memlet.container == "a")
    assert repr(memlet) == "a[0:a_n0]" and memlet.stride(memlet.maps[0]) is None


def shift(a, b, steps):
    for _ in range(steps):
        b[1:] += a[:-1]


def fresh():
    return sdfg_of(shift, sample(12, 11), sample(12, 11), 2)


def test_renaming_reaches_the_interface_and_is_simultaneous():
    sdfg = fresh().replace({"a": "b", "b": "a", "steps": "j", "a_n0": "a_n1", "a_n1": "a_n0"})
    sdfg.validate()
    assert repr(sdfg.arrays["b"].shape) == "(a_n1, a_n0)"
    sdfg(b=np.ones((3, 4)), a=(out := np.zeros((3, 4))), j=5)
    assert out[:, 0].tolist() == [0, 5, 5]


def test_renaming_keeps_aliases():
    a = sample(12, 11)
    sdfg = sdfg_of(shift, a, a, 2).replace("a", "source")
    assert "sharing source" in repr(sdfg)
    behaves(sdfg, shift, a, a, 3, natively=False)


def test_setting_symbols():
    sdfg = fresh().replace({"a_n0": 2 * hr.symbol("i") + 1, "steps": 3})
    assert sdfg.free_symbols == {"i", "a_n1"}
    behaves(sdfg, shift, sample(7, 4), sample(7, 4, seed=1), 3)
    with pytest.raises(ValueError, match="a has the extent 6"):
        sdfg(sample(6, 4), sample(6, 4))
    with pytest.raises(ValueError, match="made for steps with 3, not 4"):
        sdfg(sample(7, 4), sample(7, 4), 4)
    assert sdfg.replace("a_n1", hr.symbol("i")).free_symbols == {"i"}


def test_a_replacement_is_undone_and_replayed():
    sdfg, before = fresh().replace("a_n0", N * M).replace(M, 4).replace("b", "c"), repr(fresh())
    assert repr(fresh().replay(sdfg.history)) == repr(sdfg)
    assert repr(sdfg.undo().undo().undo()) == before


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("z", 1, Refusal, "no symbol or container 'z'"),
        ("a", "b", Refusal, "that name is taken"),
        ({"a": "c", "b": "c"}, None, Refusal, "that name is taken"),
        ("a_n0", hr.symbol("b"), Refusal, "not by an integer symbol"),
        ("a", 3, Refusal, "can only be renamed"),
        ("a_n0", -1, Refusal, "contradicts"),
        ("steps", 2**40, Refusal, "contradicts"),
        ("a_n0", N / 2, Refusal, "must be an integer"),
        ("a_n0", 1.5, TypeError, "a name, an integer or an expression"),
        ("a", "no name", ValueError, "must be an identifier"),
    ],
)
def test_replacements_that_are_refused(old, new, error, message):
    sdfg = fresh()
    with pytest.raises(error, match=message):
        sdfg.replace(old, new)
    assert not sdfg.history


def test_a_value_is_not_replaced_again():
    assert renaming({}, {n: n - 1})(n + 1) is n
