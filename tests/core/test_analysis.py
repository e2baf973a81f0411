import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.analysis import Dependences, Facts, propagate
from headrace.expr import (
    FLOAT64,
    INDEX,
    ONE,
    ZERO,
    Const,
    Load,
    Symbol,
    at_most,
    evaluate,
    floor_divide,
    index,
    less,
    maximum,
    minimum,
    remainder,
)
from headrace.ir import Branch, Loop, Map, Memlet, Tasklet, containers, memlets
from tests.core.graphs import a, b, graph, i, j, m, n

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
small = st.integers(-3, 3)


def analysis():
    return Dependences(Facts.on_entry(graph()), containers(graph()))


def distances(written, read, inner=None):
    body = (Tasklet(a.at(*written), a.at(*read)),)
    loop = Loop(i, ZERO, n, (Map(j, *inner, body),) if inner else body)
    return {(d.kind, d.distance) for d in analysis().carried(loop) if d.kind != "output"}


@pytest.mark.parametrize(
    ("written", "read", "inner", "expected"),
    [
        ((i, ZERO), (i, ZERO), None, set()),
        ((i, ZERO), (i - 1, ZERO), None, {("flow", (1, 1))}),
        ((i, ZERO), (i + 2, ZERO), None, {("anti", (-2, -2))}),
        ((i, ZERO), (i - 1, ONE), None, set()),
        ((2 * i, ZERO), (2 * i + 1, ZERO), None, set()),
        ((i, ZERO), (n + i, ZERO), None, set()),
        ((i, j), (j, i), (ZERO, i), set()),  # One triangle from the other: this takes isl.
        ((i, j), (j, j), (ZERO, i + 1), {("flow", (0, math.inf))}),
        ((i, ZERO), (Load("k", (i,), INDEX), ZERO), None, {("flow", (-math.inf, math.inf))}),
    ],
)
def test_carried_dependences(written, read, inner, expected):
    assert distances(written, read, inner) == expected


@seeded
@given(st.tuples(small, small, small), st.tuples(small, small, small))
def test_distances_cover_every_pair_that_meets(first, second):
    def at(c, x, y):
        return c[0] * x + c[1] * y + c[2]

    loop = Loop(i, ZERO, index(5), ())
    inner = Map(
        j, ZERO, i + 1, (Tasklet(a.at(at(first, i, j), ZERO), a.at(at(second, i, j), ZERO)),)
    )
    read, write = memlets(inner)
    points = [(x, y) for x in range(5) for y in range(x + 1)]
    met = {
        q[0] - p[0] for p, q in itertools.product(points, points) if at(first, *p) == at(second, *q)
    }
    found = analysis().distance(write, read, loop)
    assert all(found is not None and found[0] <= d <= found[1] for d in met)


terms = st.recursive(
    st.sampled_from([n, i, j]) | small.map(index),
    lambda inner: st.one_of(
        st.builds(lambda x, y: x + y, inner, inner),
        st.builds(lambda x, y: x - y, inner, inner),
        st.builds(lambda x, y: x * y, inner, inner),
        st.builds(minimum, inner, inner),
        st.builds(maximum, inner, inner),
        st.builds(floor_divide, inner, inner),
        st.builds(remainder, inner, inner),
    ),
    max_leaves=6,
)


def triangle():
    facts = Facts.on_entry(graph())
    facts.declare(i, ZERO, n - 1)
    facts.declare(j, i + 1, n - 1)
    return facts


@settings(seeded, max_examples=500)
@given(terms)
def test_what_is_proved_is_true(x):
    facts = triangle()
    points = [{n: s, i: p, j: q} for s in range(6) for p in range(s) for q in range(p + 1, s)]
    values = [evaluate(x, point) for point in points]
    low, high = facts.interval(x)
    assert low <= min(values) and max(values) <= high
    assert min(values) >= 0 or not facts.proves_nonnegative(x)
    assert [evaluate(facts.simplify(x), point) for point in points] == values


def test_proofs_that_indexing_needs():
    facts = triangle()
    for condition in (less(j - i - 1, n), at_most(0, n - 1 - i), less(floor_divide(i + j, 2), n)):
        assert facts.proves(condition)
    assert not facts.proves(less(j + 1, n))
    with facts.scope(less(j, n - 1)):
        assert facts.proves(less(j + 1, n))
    assert not facts.proves(less(j + 1, n))


def test_propagation_through_maps_and_loops():
    copy = Tasklet(b.at(i, 2 * j), a.at(n - i, j + 1))
    read, write = memlets(Loop(i, ONE, n, (Map(j, ZERO, m, (copy,)),)))
    footprint = propagate(read, a)
    assert footprint.subset == ((ONE, n), (ONE, m + 1))
    assert (footprint.volume, footprint.is_exact) == ((n - 1) * m, True)
    assert propagate(write, b).subset == ((ONE, n), (ZERO, 2 * m - 1))


def test_propagation_of_what_is_not_certain():
    store = Tasklet(a.at(i, Load("k", (i,), INDEX)), Const(0, FLOAT64))
    *_, write = memlets(Map(i, ZERO, n, (Branch(less(i, Symbol("k")), (store,)),)))
    footprint = propagate(write, a)
    assert (footprint.subset, footprint.volume) == (((ZERO, n), (ZERO, m)), n)
    assert not footprint.is_exact
    assert propagate(Memlet("a", None, False), a).volume is None
