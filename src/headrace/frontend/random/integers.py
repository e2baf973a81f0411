"""NumPy's random integers within bounds."""

import operator
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from headrace.expr import (
    BOOL,
    FALSE,
    UINT64,
    Const,
    Expr,
    any_of,
    apply,
    cast,
    equal,
    index,
    type_of,
)
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import constant_flag
from headrace.frontend.numpy.arrays import as_array, as_shape
from headrace.frontend.random.draws import fill, python_number, spread_over, whole
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Handle, Value, as_scalar, element_type
from headrace.ir import Call, Window
from headrace.runtime import distributions


@registry.method(Generator, "integers")
@registry.intrinsic
def integers(
    e: Emitter,
    rng: Handle,
    low: Value,
    high: Value = None,
    size: Value = None,
    dtype: Value = np.int64,
    endpoint: Value = False,
) -> Value:
    type, is_open = element_type(dtype), not constant_flag(e, endpoint, "endpoint")
    if type.is_inexact:
        raise Raises(TypeError(f"Unsupported dtype {type.dtype} for integers"))
    low, high = (e.definite(whole(e, x)) for x in ((0, low) if high is None else (low, high)))
    is_empty = FALSE if size is None else any_of(equal(n, 0) for n in as_shape(e, size))
    least, most = (0, 1) if type is BOOL else type.limits
    for relation, x, y, problem in (
        (operator.le, least, low, f"low is out of bounds for {type.dtype}"),
        (operator.le, high, most + is_open, f"high is out of bounds for {type.dtype}"),
        (operator.lt if is_open else operator.le, low, high, f"low >{'=' * is_open} high"),
    ):
        holds = e.call(relation, x, y)
        holds = e.call(np.all, holds) if isinstance(holds, Array) else holds
        e.check(any_of([is_empty, as_scalar(holds).expr]), ValueError, problem)
    given = _wrapped(e, low, 0), _wrapped(e, high, is_open), rng.kind is RandomState
    shape, bounds = spread_over(e, size, given)
    if shape and type.size == 8 and not (given[0].ndim or given[1].ndim):
        result, ends = e.allocate(shape, type), (e.read(as_array(e, x)) for x in given)
        inputs: tuple[Window | Expr, ...] = rng.words.window, *ends, result.size
        e.emit(Call(inputs, (result.window,), distributions.NUMPY, "hr_draw_integers", True))
        return result
    name, carried = "integer", []
    if type.size < 4:
        name += "_bool" if type is BOOL else f"_uint{8 * type.size}"
        left = e.allocate((index(2),), type_of(np.dtype(np.uint32)))
        e.store(left, lambda _: Const(0, left.type))
        carried.append(left.window)
    result = fill(e, rng, name, e.allocate(shape, type), bounds, UINT64, carried)
    if size is not None or shape:
        return result
    return python_number(e, result) if dtype is int or dtype is bool else e.load(result.window.at())


def _wrapped(e: Emitter, bound: Value, less: int) -> Array:
    """`bound - less`, modulo 2**64."""
    array = as_array(e, np.uint64(bound % 2**64) if type(bound) is int else bound)

    def element(*at: Any) -> Any:
        return apply("subtract", cast(e.read(array, *at), UINT64), Const(less, UINT64))

    return e.tabulate(array.shape, element)


@registry.method(RandomState, "randint")
def randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return integers(rng, low, high, size, dtype)
