"""`np.errstate` and `np.seterr`, around a call and inside it."""

import numpy as np
import pytest

import headrace as hr
from tests.support import assert_same, compiled, duplicate

PLAIN = np.array([1.0, 2.0, 4.0])
FLOATS = [PLAIN, *(np.array([1.0, x, 4.0]) for x in (0.0, -1.0, 1e300, 1e-300, np.inf, np.nan))]
INTEGERS = [np.array([3, x, 5], np.int32) for x in (2, 0, -1, 2**30)]


def hidden(a):
    return np.where(a > 0, np.log(a), 0.0)


def unused(a):
    _ = 1 / a
    return 0


def in_place(a):
    a *= a
    a[0] = -5.0


def with_output(a):
    np.sqrt(a, out=a)


def at(a):
    np.multiply.at(a, [1, 1], a[1])


def loop(a):
    for i in range(len(a)):
        a[i] = 1 / (a[i] * a[i])


def assigned(a):
    narrow = np.zeros(3, np.float32)
    narrow[:] = a
    return narrow


def python_floats(a):
    return float(a[1]) * 1e300


def silenced(a):
    with np.errstate(divide="ignore"):
        logarithms = np.log(a)
    return np.exp(logarithms / 1000)


def demanded(a):
    with np.errstate(all="ignore", over="raise"):
        return a * a / (a - 1)


OF_FLOATS = [
    *(hidden, unused, in_place, with_output, at, loop, assigned, python_floats, silenced, demanded),
    lambda a: (a @ a, a.std()),
    lambda a: a.astype(int) * 0,
    lambda a: (np.vander(a, 3), np.apply_along_axis(np.log, 0, a)),
    lambda a: np.ones(2, np.float32).fill(a[1]),
    lambda a: np.float32(a[1]),
    lambda a: a + np.log(0.0),
]
OF_INTEGERS = [lambda a: 7 // a, lambda a: a[1] * a[1] + a[0] % a[1], lambda a: a * a]


def outcome(function, array, **modes):
    array = duplicate(array, {})
    try:
        with np.errstate(**modes):
            return function(array), array
    except FloatingPointError as error:
        return str(error), array


@pytest.mark.parametrize(
    ("function", "arrays"),
    [*((x, FLOATS) for x in OF_FLOATS), *((x, INTEGERS) for x in OF_INTEGERS)],
)
def test_raises_where_numpy_does(function, arrays):
    for array in arrays:
        expected = outcome(function, array, all="raise")
        assert_same(outcome(compiled(function), array, all="raise"), expected)


@pytest.mark.parametrize("function", [hidden, demanded])
def test_each_call_follows_its_own_settings(function):
    for modes in ({}, {"divide": "raise"}, {}, {"invalid": "raise"}, {"divide": "raise"}):
        for array in FLOATS:
            expected = outcome(function, array, all="ignore", **modes)
            assert_same(outcome(compiled(function), array, all="ignore", **modes), expected)


def test_handler_is_called():
    seen = []
    with np.errstate(divide="call", call=lambda kind, _: seen.append(kind)):
        compiled(hidden)(FLOATS[1])
    assert seen == ["divide by zero"]


def test_other_calls_and_graphs_have_no_such_code():
    function = hr.jit(hidden)
    with np.errstate(all="raise"):
        assert "call_back" in function.source(PLAIN)
        assert "call_back" not in function.to_sdfg(PLAIN).compile().source
    assert "call_back" not in function.source(PLAIN)
