"""Runs a function under NumPy and under Headrace, and compares all that a caller could see."""

import copy
import functools
import warnings

import numpy as np

import headrace as hr
from headrace.frontend import translate
from headrace.ir import Machine, validate
from headrace.ir.interpreter import interpret
from headrace.transforms import pipelines
from headrace.transforms.base import Settings
from headrace.transforms.expand_library import ExpandLibrary
from tests import machines

compiled = functools.cache(hr.jit)


def interpreted(function, passes=(), is_lowered=False):
    """`function` as the reference interpreter runs its graph, after `passes`."""

    def run(*args, **keywords):
        translation = translate(function, args, keywords)
        settings = Settings(machines.changed(Machine()))
        graph = pipelines.run([*passes, ExpandLibrary()], translation.graph, settings)
        validate(graph, is_lowered)
        return interpret(graph, translation.arguments, translation.found)

    return run


def sample(*shape, dtype=np.float64, seed=0):
    """Varied values of any dtype, the same on every run."""
    rng, kind = np.random.default_rng([seed, *shape]), np.dtype(dtype).kind
    if kind in "biu":
        return rng.integers(-9 * (kind == "i"), 2 if kind == "b" else 10, shape).astype(dtype)
    values = rng.normal(size=shape)
    return np.array(values + 1j * rng.normal(size=shape) if kind == "c" else values, dtype)


def duplicate(value, memo):
    """A deep copy in which arrays keep their strides, flags and overlaps."""
    if isinstance(value, np.ndarray) and value.size:
        root = value
        while isinstance(getattr(root, "base", None), np.ndarray):
            root = root.base
        if id(value) not in memo:
            memory = memo.setdefault(("memory", id(root)), root.copy("K").reshape(-1, order="A"))
            offset = value.ctypes.data - root.ctypes.data
            twin = np.ndarray(value.shape, value.dtype, memory, offset, value.strides)
            twin.flags.writeable = value.flags.writeable
            memo[id(value)] = twin
        return memo[id(value)]
    if type(value) in (tuple, list):
        return type(value)(duplicate(item, memo) for item in value)
    return copy.deepcopy(value)


def assert_same(actual, expected, tolerance=None):
    """Same classes, dtypes and shapes; equal values, or for floats, close ones."""
    assert type(actual) is type(expected), f"{type(actual)} in place of {type(expected)}"
    if isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()), tolerance)
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            try:
                assert_same(*pair, tolerance)
            except AssertionError as error:
                error.add_note(f"in item {position}")
                raise
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
            f"{actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}"
        )
        if expected.dtype.kind in "fc" and tolerance != 0:
            limit = tolerance or {16: 2e-3, 32: 2e-5}.get(np.finfo(expected.dtype).bits, 1e-12)
            scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            np.testing.assert_allclose(actual, expected, rtol=limit, atol=limit * scale)
        else:
            np.testing.assert_array_equal(actual, expected)
    elif not hasattr(expected, "__dict__") or isinstance(expected, type):
        assert actual == expected, f"{actual!r} in place of {expected!r}"
    else:
        assert_same(vars(actual), vars(expected), tolerance)


def _arrays(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, np.ndarray) else []


def _sharing(result, args):
    returned = _arrays(result)
    return [[np.shares_memory(x, y) for y in (*_arrays(args), *returned)] for x in returned]


def _outcome(function, args):
    args = duplicate(args, {})
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*args), args
    except hr.CompileError:
        raise
    except Exception as error:
        return error, None


def agree(function, *args, tolerance=None, raises=None, using=None):
    """Asserts that the compiled function, or `using`, does what `function` does on `args`.

    That covers results, changes to the arguments, which results are views, and with `raises`, the
    class of the exception, which NumPy must raise too.
    """
    expected, expected_args = _outcome(function, args)
    actual, actual_args = _outcome(using or compiled(function), args)
    if raises is not None:
        assert isinstance(expected, raises), f"NumPy gave {expected!r}"
        assert isinstance(actual, raises), f"{actual!r} in place of {expected!r}"
        return
    for outcome in (expected, actual):
        if isinstance(outcome, Exception):
            raise outcome
    assert_same(actual, expected, tolerance)
    assert_same(actual_args, expected_args, tolerance)
    assert _sharing(actual, actual_args) == _sharing(expected, expected_args), "views differ"
