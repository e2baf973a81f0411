"""Reductions and scans that pass over NaN."""

from typing import Any

import numpy as np

from headrace.frontend import registry
from headrace.frontend.numpy.reductions import reduce
from headrace.frontend.numpy.statistics import deviation, divided, lost_degrees, squared_magnitude


def _replaced(a: Any, value: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _register_total(target: Any, ufunc: Any) -> None:
    @registry.composite(target)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Any:
        terms = _replaced(a, ufunc.identity)
        return reduce(ufunc, terms, axis, dtype, out, keepdims, initial, where)


def _register_extreme(target: Any, ufunc: Any) -> None:
    @registry.composite(target)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _register_position(target: Any, plain: Any, loser: float) -> None:
    @registry.composite(target)
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        a = np.asarray(a)
        if a.dtype.kind in "fc" and a.size and np.any(np.all(np.isnan(a), axis)):
            raise ValueError("All-NaN slice encountered")
        return plain(_replaced(a, loser), axis, out, keepdims=keepdims)


_register_total(np.nansum, np.add)
_register_total(np.nanprod, np.multiply)
_register_extreme(np.nanmax, np.fmax)
_register_extreme(np.nanmin, np.fmin)
_register_position(np.nanargmax, np.argmax, -np.inf)
_register_position(np.nanargmin, np.argmin, np.inf)


@registry.composite(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(_replaced(a, 0), axis, dtype, out)


@registry.composite(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(_replaced(a, 1), axis, dtype, out)


def _count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    return np.sum(~np.isnan(a), axis, np.intp, keepdims=keepdims, where=where)


@registry.composite(np.nanmean)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, out, keepdims, where=where)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError("If a is inexact, then dtype must be inexact")
    if out is not None and out.dtype.kind not in "fc":
        raise TypeError("If a is inexact, then out must be inexact")
    total = np.nansum(a, axis, dtype, out, keepdims, where=where)
    return divided(total, _count(a, axis, keepdims, where), out)


@registry.composite(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a, ddof = np.asarray(a), lost_degrees(ddof, correction)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    if mean is None:
        mean = nanmean(a, axis, dtype, None, True, where=where)
    gaps = np.where(np.isnan(a), 0, (a - mean).astype(a.dtype))
    total = np.sum(squared_magnitude(gaps), axis, dtype, out, keepdims, where=where)
    freedom = _count(a, axis, keepdims, where) - ddof
    return divided(total, np.where(freedom > 0, freedom, np.nan), out)


@registry.composite(np.nanstd)
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    **options: Any,
) -> Any:
    return deviation(nanvar(a, axis, dtype, out, ddof, keepdims, **options), out)
