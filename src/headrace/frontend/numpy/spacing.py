"""Evenly spaced values."""

import operator
from typing import Any

import numpy as np

from headrace.frontend import registry
from headrace.frontend.numpy.joining import promotable


@registry.composite(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    count = operator.index(num)
    if count < 0:
        raise ValueError("Number of samples must be non-negative.")
    working = np.result_type(promotable(start), promotable(stop), 1.0)
    first, last = np.asarray(start, working), np.asarray(stop, working)
    span = last - first
    intervals = count - 1 if endpoint else count
    step = span / max(intervals, 1)
    places = np.arange(count)[(slice(None), *(None,) * span.ndim)]
    values = _offsets(places.astype(working), step, span, max(intervals, 1)) + first
    if endpoint:
        values = np.where(places == max(intervals, 1), last, values)
    if dtype is not None:
        values = (np.floor(values) if np.issubdtype(dtype, np.integer) else values).astype(dtype)
    values = np.moveaxis(values, 0, axis)
    return (values, step if intervals > 0 else np.nan) if retstep else values


def _offsets(places: Any, step: Any, span: Any, intervals: Any) -> Any:
    """Where a step underflows to zero, NumPy takes fractions of the span instead."""
    vanishes = step == 0 if span.ndim == 0 else (step == 0).any()
    return np.where(vanishes, places / intervals * span, places * step)


@registry.composite(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if np.ndim(base):
        rank = max(np.ndim(start), np.ndim(stop), np.ndim(base))
        start, stop = np.array(start, ndmin=rank), np.array(stop, ndmin=rank)
        base = np.expand_dims(np.array(base, ndmin=rank), axis)
    return np.asarray(np.power(base, np.linspace(start, stop, num, endpoint, axis=axis)), dtype)


@registry.composite(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0
) -> Any:
    start, stop = np.asarray(start), np.asarray(stop)
    if (start == 0).any() or (stop == 0).any():
        raise ValueError("Geometric sequence cannot include zero")
    working = np.result_type(start, stop, 1.0, float if dtype is None else dtype)
    sign = np.sign(start.astype(working))
    first, last = start / sign, stop / sign
    values = np.logspace(np.log10(first), np.log10(last), num, endpoint)
    if endpoint:
        values[-1:] = last
    values[:1] = first
    return np.asarray(np.moveaxis(values * sign, 0, axis), dtype)
