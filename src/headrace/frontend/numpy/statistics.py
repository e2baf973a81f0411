"""Means, variances and covariances."""

from typing import Any

import numpy as np

from headrace.expr import ONE
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy.reductions import ARRAY_OR_SCALAR, axes_of
from headrace.frontend.values import Array


def _count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    """How many terms go into each result."""
    if where is not True:
        return np.sum(np.ones(a.shape, np.intp), axis, keepdims=keepdims, where=where)
    count = 1
    for d in axes_of(axis, a.ndim):
        count *= a.shape[d]
    return np.intp(count)


def divided(total: Any, count: Any, out: Any = None) -> Any:
    """`total / count` in the dtype of `total`, or in `out`."""
    if out is not None:
        return np.divide(total, count, out=out, casting="unsafe")
    return (total / count).astype(total.dtype, copy=False)


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def lost_degrees(ddof: Any, correction: Any) -> Any:
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    return ddof if correction is None else correction


def deviation(variance: Any, out: Any) -> Any:
    if out is not None or variance.ndim:
        return np.sqrt(variance, out=out, dtype=variance.dtype)
    return np.sqrt(variance).astype(variance.dtype)


@registry.method(ARRAY_OR_SCALAR, "mean")
@registry.composite(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    a = np.asarray(a)
    count = _count(a, axis, keepdims, where)
    if dtype is None and a.dtype == np.float16:
        wide = divided(np.sum(a, axis, np.float32, out, keepdims, where=where), count, out)
        return wide.astype(np.float16) if out is None else out
    if dtype is None and a.dtype.kind in "biu":
        dtype = np.float64
    return divided(np.sum(a, axis, dtype, out, keepdims, where=where), count, out)


@registry.method(ARRAY_OR_SCALAR, "var")
@registry.composite(np.var)
def var(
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
    a = np.asarray(a)
    if dtype is None and a.dtype.kind in "biu":
        dtype = np.float64
    if mean is None:
        mean = divided(
            np.sum(a, axis, dtype, None, True, where=where), _count(a, axis, True, where)
        )
    freedom = np.maximum(_count(a, axis, keepdims, where) - lost_degrees(ddof, correction), 0)
    total = np.sum(squared_magnitude(a - mean), axis, dtype, out, keepdims, where=where)
    return divided(total, freedom, out)


@registry.method(ARRAY_OR_SCALAR, "std")
@registry.composite(np.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    **options: Any,
) -> Any:
    return deviation(var(a, axis, dtype, out, ddof, keepdims, **options), out)


@registry.composite(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = result.dtype.type(a.size / result.size)
    else:
        weights = _aligned(np.asarray(weights), a, axis)
        dtype = np.result_type(a, weights, np.float64 if a.dtype.kind in "biu" else a)
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / total
    return (result, np.full_like(result, total)[()]) if returned else result


def _aligned(weights: Any, a: Any, axis: Any) -> Any:
    """The weights with the rank of `a`. They have its shape, or its extents along `axis`."""
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(axis, a.ndim)
    if weights.shape != tuple([a.shape[d] for d in axes]):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    return _spread(weights, axes, a.ndim)


@registry.intrinsic
def _spread(e: Emitter, weights: Array, axes: tuple[int, ...], ndim: int) -> Array:
    shape = [weights.shape[axes.index(d)] if d in axes else ONE for d in range(ndim)]
    return weights.viewed(shape, lambda *at: [at[d] for d in axes])


def _checked_weights(weights: Any, observations: Any) -> Any:
    weights = np.asarray(weights, np.float64)
    if weights.ndim != 1 or len(weights) != observations:
        raise RuntimeError("there must be one weight for each observation")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


@registry.composite(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    if np.ndim(m) > 2 or (y is not None and np.ndim(y) > 2):
        raise ValueError("the data have more than 2 dimensions")
    if dtype is None:
        dtype = np.result_type(np.asarray(m), np.asarray(m if y is None else y), np.float64)
    rows = np.array(m, dtype, copy=None, ndmin=2)
    rows = rows if rowvar or np.ndim(m) == 1 else rows.T
    if y is not None:
        if not len(rows):
            return np.empty((0, 0))
        more = np.array(y, dtype, copy=None, ndmin=2)
        rows = np.concatenate((rows, more if rowvar or len(more) == 1 else more.T))
    lost = (0 if bias else 1) if ddof is None else ddof
    observations, weights = rows.shape[1], None
    if fweights is not None:
        weights = _checked_weights(fweights, observations)
        if np.any(weights != np.rint(weights)):
            raise TypeError("fweights must be integer")
    if aweights is not None:
        aweights = _checked_weights(aweights, observations)
        weights = aweights if weights is None else weights * aweights
    centred = (rows - average(rows, 1, weights, keepdims=True)).astype(dtype, copy=False)
    freedom = np.float64(observations) if weights is None else weights.sum()
    freedom -= lost if aweights is None else lost * np.sum(weights * aweights) / freedom
    products = centred @ (centred if weights is None else centred * weights).T.conj()
    products *= 1 / np.maximum(freedom, 0)
    return np.squeeze(products)


@registry.composite(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.diagonal(c).real)
    c = c / spread[:, None] / spread
    np.clip(c.real, -1, 1, out=c.real)
    if np.iscomplexobj(c):
        np.clip(c.imag, -1, 1, out=c.imag)
    return c
