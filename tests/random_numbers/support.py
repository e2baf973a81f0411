"""Compares draws, and the states that they leave, with Python's. There is no tolerance."""

import random
import warnings

import numpy as np

import headrace as hr

GENERATORS = {"Generator": np.random.default_rng, "RandomState": np.random.RandomState}


def frozen(value):
    match value:
        case np.random.Generator():
            return frozen(value.bit_generator.state)
        case np.random.RandomState():
            return frozen(value.get_state(legacy=False))
        case random.Random():
            return value.getstate()
        case np.ndarray():
            return value.dtype, value.shape, repr(value.tolist())
        case dict():
            return {key: frozen(x) for key, x in value.items()}
        case list() | tuple():
            return type(value), [*map(frozen, value)]
    return type(value), repr(value)


def outcome(function, arguments):
    np.random.seed(5)
    random.seed(5)
    results, args = [], arguments()
    for _ in range(2):  # The second starts from what the first has left.
        try:
            with warnings.catch_warnings(action="ignore"):
                results.append(frozen(function(*args)))
        except hr.CompileError:
            raise
        except Exception as error:
            results.append(type(error).__name__)
    return results, frozen((args, np.random.get_state(legacy=False))), random.getstate()


def draws_alike(function, arguments=tuple, using=None):
    """Gives the outcomes. `arguments` makes new ones for each side."""
    expected, actual = outcome(function, arguments), outcome(using or hr.jit(function), arguments)
    assert actual[0] == expected[0]
    assert actual[1:] == expected[1:], "the generators or the arguments are left in another state"
    return expected[0]


def succeeds_alike(function, arguments=tuple, using=None):
    results = draws_alike(function, arguments, using)
    assert not any(isinstance(x, str) for x in results), results
