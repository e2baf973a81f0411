"""Norms of vectors and matrices."""

from typing import Any

import numpy as np

from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy.arrays import as_axes
from headrace.frontend.values import Value


@registry.intrinsic
def _axes(e: Emitter, axis: Value, ndim: int) -> tuple[int, ...]:
    return as_axes(e, axis, ndim)


def _inexact(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def _euclidean(x: Any, axes: Any, keepdims: Any) -> Any:
    squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
    return np.sqrt(np.sum(squares, axes, keepdims=keepdims))


def _vector_norm(x: Any, ord: Any, axes: Any, keepdims: Any) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        return _euclidean(x, axes, keepdims)
    if ord == np.inf:
        return np.max(np.abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axes, keepdims=keepdims)
    real = x.real.dtype
    if ord == 0:
        return np.sum((x != 0).astype(real), axes, keepdims=keepdims)
    if ord == 1:
        return np.sum(np.abs(x), axes, keepdims=keepdims)
    total = np.sum(np.abs(x) ** real.type(ord), axes, keepdims=keepdims)
    return total ** (1 / real.type(ord))


def _matrix_norm(x: Any, ord: Any, axes: Any) -> Any:
    if ord is None or (isinstance(ord, str) and ord in ("fro", "f")):
        return _euclidean(x, axes, False)
    x = np.moveaxis(x, axes, (-2, -1))
    if isinstance(ord, str):
        if ord == "nuc":
            return np.linalg.svd(x, compute_uv=False).sum(-1)
        raise ValueError("Invalid norm order for matrices.")
    if abs(ord) == 2:
        sizes = np.linalg.svd(x, compute_uv=False)
    elif abs(ord) == 1:
        sizes = np.abs(x).sum(-2)
    elif abs(ord) == np.inf:
        sizes = np.abs(x).sum(-1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)


@registry.composite(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = _inexact(x)
    if axis is None and ord is None and not keepdims:
        squares = np.vdot(x.real, x.real)
        return np.sqrt(squares + np.vdot(x.imag, x.imag) if x.dtype.kind == "c" else squares)
    if isinstance(axis, list):
        raise TypeError("'axis' must be None, an integer or a tuple of integers")
    axes = _axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _matrix_norm(x, ord, axes)
    return np.expand_dims(result, axes) if keepdims else result


@registry.composite(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    return _vector_norm(_inexact(x), ord, axis, keepdims)


@registry.composite(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)
