"""A helper that is called often is compiled once, and does all that its inlined calls would."""

import math
import runpy
import traceback

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Function, Invoke, walk
from tests.machines import thresholds_with
from tests.support import agree, interpreted, outcome_of, sample

WEIGHTS = np.linspace(0, 1, 8)


@pytest.fixture(autouse=True)
def eager():
    with thresholds_with(most_inlined_nodes=1, fewest_inlined_calls=1, smallest_function=1):
        yield


def count(kind, function, *args):
    graph = hr.jit(function)._job(args, {}).program().graph
    return sum(isinstance(x, kind) for x in walk(graph.body))


def relax(u, f, weight=0.25):
    u[1:-1] = weight * (u[:-2] + u[2:]) - f[1:-1]
    u -= u.mean()


def in_place(u, f):
    relax(u, f)
    relax(u, f, 0.5)
    relax(f, u, 0.125)
    relax(u, f, u[0].item())
    relax(f, u, f[0].item())


def overlapping(u, f):
    relax(u, f)
    for shift in (1, 1, 1):
        relax(u[shift:], u[:-shift])
    relax(u, u)
    relax(u, u)


def normalized(x):
    total = np.abs(x).sum()
    return x * WEIGHTS / total, total


def results(u, f):
    a, s = normalized(u)
    b, t = normalized(f)
    c, r = normalized(a + b)
    d, q = normalized(c)
    return a, b, c, d, s + t + r + q


def inner(x):
    x += 1
    return x[1:-1]


def views(u, f):
    return inner(u), inner(u), inner(f), inner(f)


def twice(u, f):
    relax(u, f)
    relax(f, u)


def nested(u, f):
    twice(u, f)
    twice(u, f)
    twice(f, u)
    twice(u, f)


@pytest.mark.parametrize("function", [in_place, overlapping, results, nested])
def test_calls_share_a_function(function):
    args = sample(8), sample(8, seed=1)
    assert count(Invoke, function, *args) > count(Function, function, *args) > 0
    agree(function, *args, using=hr.jit(function))
    agree(function, *args, using=interpreted(function))


def test_a_helper_that_returns_a_view_stays_inlined():
    assert count(Invoke, views, sample(8), sample(8)) == 0
    agree(views, sample(8), sample(8), using=hr.jit(views))


def mark(u, where):
    u += 1
    u[where[0]] = 0


def marks(u, first, second):
    mark(u, first)
    mark(u, first)
    mark(u, second)
    mark(u, first)


def test_an_exception_names_its_own_call_and_stops_there():
    args = sample(8), np.array([1]), np.array([99])
    assert count(Invoke, marks, *args) > 1
    (expected, left), (error, found) = (outcome_of(f, args) for f in (marks, hr.jit(marks)))
    np.testing.assert_array_equal(found[0], left[0])
    lines = (
        [x.lineno for x in traceback.extract_tb(y.__traceback__)][-2:] for y in (error, expected)
    )
    assert type(error) is IndexError and next(lines) == next(lines)


def refined(x, c):
    v = math.sqrt(x * x + c)
    for _ in range(3):
        v = v * (1.5 - 0.01 * v * v)
    return v


def hot_loop(a):
    out = np.zeros_like(a)
    for i in range(len(a)):
        for c in (1.0, 2.0, 3.0, 4.0):
            out[i] += refined(a[i], c)
    return out


def test_a_light_helper_is_inlined_in_a_loop():
    assert count(Invoke, hot_loop, sample(5000)) == 0
    agree(hot_loop, sample(5000))


def test_a_function_that_may_raise_can_be_tuned(recwarn):
    hr.jit(marks, tune=True)(sample(8), np.array([1]), np.array([2]))
    assert not recwarn.list


def test_the_tools_show_functions():
    compiled, args = hr.jit(nested), (sample(8), sample(8))
    assert "not inlined: it is compiled once for" in compiled.explain(*args)


def _program(tmp_path, name, lines):
    (path := tmp_path / f"{name}.py").write_text("\n".join(lines))
    return runpy.run_path(str(path), {"relax": relax})["f"]


def test_more_calls_make_no_more_loops(tmp_path):
    def loops(calls):
        function = _program(
            tmp_path, f"calls{calls}", ["def f(u, g):", *["    relax(u, g)"] * calls]
        )
        return hr.jit(function).source(sample(9), sample(9)).count("for (")

    assert loops(60) == loops(6)


def test_a_deeper_nest_makes_code_in_proportion(tmp_path):
    def size(depth):
        lines = ["def f(a):", "    s0 = 0"]
        for d in range(1, depth + 1):
            lines += [f"{'    ' * d}for i{d} in range(len(a)):", f"{'    ' * (d + 1)}s{d} = 0"]
        for d in range(depth, 0, -1):
            lines.append(f"{'    ' * (d + 1)}s{d - 1} += (s{d} + 1) * a[i{d}]")
        function = _program(tmp_path, f"depth{depth}", [*lines, "    return s0"])
        agree(function, sample(2), using=hr.jit(function))
        return len(hr.jit(function).source(sample(2)))

    assert size(8) < 6 * size(4)
