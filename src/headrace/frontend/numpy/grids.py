"""Evenly spaced values, and grids of coordinates."""

import operator
from typing import Any

import numpy as np

from headrace.frontend import registry


def _inexact_type(*ends: Any) -> Any:
    return np.result_type(*(x if np.isscalar(x) else np.asarray(x) for x in ends), 1.0)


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
    working = _inexact_type(start, stop)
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
    offsets = np.where(vanishes, places / intervals * span, places * step)
    # The sign is right already. This keeps the product out of a fused multiply-add, after which
    # the middle of a symmetric range would not be zero.
    return offsets if np.iscomplexobj(step) else np.copysign(offsets, span)
