"""Primitives refuse what would be wrong, the cost model ranks forms, and plans replay."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace.analysis import Facts
from headrace.analysis.cost_model import Model
from headrace.analysis.regions import overwrites, reads_incoming
from headrace.expr import (
    FLOAT32,
    FLOAT64,
    ONE,
    ZERO,
    Const,
    Symbol,
    apply,
    cast,
    evaluate,
    less,
    negate,
)
from headrace.ir import Branch, Loop, Machine, Map, Tasklet, containers, unnest
from headrace.transforms.core.base import Context, Refusal, Settings
from headrace.transforms.primitives.fission import fission
from headrace.transforms.primitives.ordering import reorder
from tests.core.graphs import a, b, graph, i, j, m, n

NOTHING = Const(0, FLOAT64)


def nest(*body):
    return Loop(i, ONE, n, (Loop(j, ONE, m - 1, body),))


def context():
    return Context(graph(), Settings())


@pytest.mark.parametrize(
    ("read", "is_legal"),
    [((i - 1, j), True), ((i - 1, j - 1), True), ((i, j + 1), True), ((i - 1, j + 1), False)],
)
def test_loops_trade_places_unless_a_distance_vector_would_turn(read, is_legal):
    loops, body = unnest(nest(Tasklet(a.at(i, j), a.at(*read))), Loop)
    if is_legal:
        assert reorder(context(), loops, body, loops[::-1]).symbol is j
    else:
        with pytest.raises(Refusal, match="reverse a dependence on a"):
            reorder(context(), loops, body, loops[::-1])


def test_fission_keeps_together_what_feeds_back():
    def parts(read):
        body = Tasklet(a.at(i, ZERO), b.at(read, ZERO)), Tasklet(b.at(i, ZERO), a.at(i, ZERO))
        return fission(context(), Loop(i, ONE, n - 1, body), [body[:1], body[1:]])[1]

    assert len(parts(i + 1)) == 2
    with pytest.raises(Refusal, match="feed its earlier ones"):
        parts(i - 1)


def test_regions_that_must_be_written_and_may_be_read():
    def rows(start, stop, store):
        return Map(i, start, stop, (Map(j, ZERO, m, (store,)),))

    facts, fill = Facts.on_entry(graph()), Tasklet(a.at(i, j), NOTHING)
    use = rows(ZERO, n, Tasklet(b.at(i, j), a.at(i, j)))
    assert overwrites(rows(ZERO, n, fill), a, facts)
    assert not overwrites(rows(ONE, n, fill), a, facts)
    assert not overwrites(rows(ZERO, n, Branch(less(i, j), (fill,))), a, facts)
    assert reads_incoming((rows(ONE, n, fill), use), a, facts)
    assert not reads_incoming((rows(ZERO, ONE, fill), rows(ONE, n, fill), use), a, facts)


def test_the_cost_model_sees_strides_and_chains():
    def time(*block):
        return Model(Machine(), containers(graph())).time(block)

    store = (Tasklet(b.at(i, j), apply("add", a.at(i, j), a.at(i, j))),)
    along = Map(i, ZERO, n, (Map(j, ZERO, m, store),))
    assert 2 * time(along) < time(Map(j, ZERO, m, (Map(i, ZERO, n, store),)))
    chained = Tasklet(b.at(i, j), apply("add", b.at(i, j - 1), a.at(i, j)))
    assert time(along) < time(nest(chained))


X = Symbol("x", FLOAT64)
_UNARY = ["negative", "absolute", "sqrt", "exp", "sin", "cosh"]
_BINARY = ["add", "subtract", "multiply", "divide"]
numbers = st.sampled_from([0.0, -0.0, 1.0, -1.0, 0.5, 1e-200, -1e-40, 1e40, -1e200, 700.0])
formulas = st.recursive(
    st.just(X) | numbers.map(lambda x: Const(x, FLOAT64)),
    lambda inner: (
        st.builds(apply, st.sampled_from(_UNARY), inner)
        | st.builds(apply, st.sampled_from(_BINARY), inner, inner)
        | inner.map(lambda x: cast(cast(x, FLOAT32), FLOAT64))
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(formulas, formulas)
def test_what_is_proved_of_floats_is_true(x, y):
    for test in (apply("less", x, y), apply("less_equal", x, y), apply("isinf", x)):
        if Facts().proves(negate(test)):
            with np.errstate(all="ignore"):
                values = (0.0, -0.0, 1e-320, -1e-170, 1.0, -2.5, 800.0, -1e170, np.inf, -np.inf)
                assert not any(evaluate(test, {X: np.float64(v)}) for v in (*values, np.nan))


@hr.jit
def smooth(a, out):
    level = 0.0
    for k in range(len(a)):
        level = 0.5 * level + np.exp(-a[k])
        out[k] = level


def test_a_plan_is_printed_and_replayed():
    args = np.ones(100_000), np.ones(100_000)
    plan = smooth.explain(*args).plan
    assert "Staging: split(" in plan and "block = 32768 (or 16384, 65536)" in plan
    usual = smooth._job(args, {}).compilation()
    usual.lowered()
    keys = {x.kind: x.key for note in usual.settings.notes for x in note.choices}

    def source(kind):
        return usual.under(replace(usual.settings, plan={keys[kind]: 1}, notes=[])).program().source

    assert "32768" in usual.program().source and "16384" in source("Staging block")
    assert "ahead" not in source("Staging used")
