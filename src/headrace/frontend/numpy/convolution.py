"""Convolution and correlation of vectors, and the windows that go with them."""

from typing import Any

import numpy as np

from headrace.expr import (
    FLOAT16,
    FLOAT32,
    OPS,
    Const,
    Expr,
    apply,
    at_most,
    cast,
    floor_divide,
    maximum,
    minimum,
)
from headrace.frontend import registry
from headrace.frontend.control import branch
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import as_index
from headrace.frontend.numpy.arrays import as_array
from headrace.frontend.values import Array, Value
from headrace.ir import Tasklet


@registry.intrinsic
def _convolved(e: Emitter, a: Array, v: Array, skipped: Value, length: Value) -> Array:
    """Part of the full convolution of two vectors of one type. The part must lie within it."""
    first, count = as_index(e, skipped), as_index(e, length)
    (n,), (m,), type = a.shape, v.shape, FLOAT32 if a.type is FLOAT16 else a.type
    result, size = e.allocate((count,), type), e.thresholds.convolution_block

    def term(k: Expr, tap: Expr) -> Expr:
        factors = a.window.at(first + k - tap), v.window.at(tap)
        return apply("multiply", *(cast(x, type) for x in factors))

    def by_taps() -> None:
        with e.each([floor_divide(count + size - 1, size)]) as (block,):
            start, stop = block * size, minimum((block + 1) * size, count)
            with e.each([stop - start]) as (i,):
                e.emit(Tasklet(result.window.at(start + i), Const(0, type)))
            with e.each([m]) as (tap,):
                low = maximum(start, tap - first)
                with e.each([minimum(stop, n + tap - first) - low]) as (i,):
                    e.emit(Tasklet(result.window.at(low + i), term(low + i, tap), OPS["add"]))

    def by_results() -> None:
        with e.each([count]) as (k,):
            total, low = e.allocate((), type).window.at(), maximum(first + k - n + 1, 0)
            e.emit(Tasklet(total, Const(0, type)))
            with e.each([minimum(first + k + 1, m) - low]) as (j,):
                e.emit(Tasklet(total, term(k, low + j), OPS["add"]))
            e.emit(Tasklet(result.window.at(k), total))

    branch(e, at_most(m, e.thresholds.short_kernel), by_taps, by_results)
    return as_array(e, result, a.type)


def _convolve(a: Any, v: Any, mode: Any, centres_late: Any) -> Any:
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("both arguments must have one dimension")
    if not len(a) or not len(v):
        raise ValueError("neither argument can be empty")
    dtype, short, long = np.result_type(a, v), min(len(a), len(v)), max(len(a), len(v))
    if mode in ("full", 2):
        first, count = 0, long + short - 1
    elif mode in ("same", 1):
        first, count = (short - 1 + centres_late) // 2, long
    elif mode in ("valid", 0):
        first, count = short - 1, long - short + 1
    else:
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    return _convolved(np.asarray(a, dtype), np.asarray(v, dtype), first, count)


@registry.composite(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _convolve(np.array(a, copy=None, ndmin=1), np.array(v, copy=None, ndmin=1), mode, False)


@registry.composite(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    return _convolve(a, v[::-1].conj() if v.ndim else v, mode, a.size < v.size)


def _offsets(points: Any) -> Any:
    """Even steps from -1 to 1; a single point is the centre."""
    points = np.float64(points)
    return np.arange(1 - points, points, 2) / (1 if points == 1 else points - 1)


@registry.composite(np.hanning)
def hanning(M: Any) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _offsets(M))


@registry.composite(np.hamming)
def hamming(M: Any) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _offsets(M))


@registry.composite(np.blackman)
def blackman(M: Any) -> Any:
    if M == 1:  # The terms sum to one only before rounding.
        return np.ones(1)
    phase = np.pi * _offsets(M)
    return 0.42 + 0.5 * np.cos(phase) + 0.08 * np.cos(2 * phase)


@registry.composite(np.bartlett)
def bartlett(M: Any) -> Any:
    return 1 - np.abs(_offsets(M))
