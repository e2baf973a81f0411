"""Diagonals and triangles of matrices."""

from dataclasses import replace
from typing import Any

import numpy as np

from headrace.expr import ZERO, Const, Expr, all_of, at_most, cast, equal, select, where
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import as_index
from headrace.frontend.numpy.arrays import as_array, as_axes, as_order, as_shape
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value, element_type


@registry.primitive(np.eye)
def eye(
    e: Emitter, N: Value, M: Value = None, k: Value = 0, dtype: Value = float, order: Value = "C"
) -> Array:
    shape, offset = as_shape(e, (N, N if M is None else M)), as_index(e, k)
    type = element_type(dtype)
    one, zero = Const(1, type), Const(0, type)
    return e.tabulate(
        shape, lambda i, j: where(equal(j - i, offset), one, zero), as_order(order, 2)
    )


@registry.composite(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


@registry.primitive(np.tri)
def tri(e: Emitter, N: Value, M: Value = None, k: Value = 0, dtype: Value = float) -> Array:
    shape = [e.at_least(as_index(e, n), ZERO) for n in (N, N if M is None else M)]
    offset, type = as_index(e, k), element_type(dtype)
    return e.tabulate(shape, lambda i, j: cast(at_most(j - i, offset), type))


def _triangle(e: Emitter, m: Value, k: Value, is_lower: bool) -> Array:
    array, offset = as_array(e, m), as_index(e, k)
    if not array.ndim:
        raise Raises(TypeError("a triangle needs an array with at least one dimension"))
    if array.ndim == 1:
        array = array.viewed(array.shape * 2, lambda _, j: (j,))

    def element(*at: Expr) -> Expr:
        above = at[-1] - at[-2]
        is_kept = at_most(above, offset) if is_lower else at_most(offset, above)
        return where(is_kept, e.read(array, *at), Const(0, array.type))

    return e.tabulate(array.shape, element)


@registry.primitive(np.tril)
def tril(e: Emitter, m: Value, k: Value = 0) -> Array:
    return _triangle(e, m, k, True)


@registry.primitive(np.triu)
def triu(e: Emitter, m: Value, k: Value = 0) -> Array:
    return _triangle(e, m, k, False)


def _diagonal(e: Emitter, array: Array, offset: Expr, axes: tuple[int, ...]) -> Array:
    others = [d for d in range(array.ndim) if d not in axes]
    array = array.transposed([*others, *axes])
    row, column = e.at_least(-offset, ZERO), e.at_least(offset, ZERO)
    length = e.at_least(e.at_most(array.shape[-2] - row, array.shape[-1] - column), ZERO)
    return array.viewed(
        (*array.shape[:-2], length), lambda *at: (*at[:-1], row + at[-1], column + at[-1])
    )


@registry.method(np.ndarray, "diagonal")
@registry.primitive(np.diagonal)
def diagonal(e: Emitter, a: Value, offset: Value = 0, axis1: Value = 0, axis2: Value = 1) -> Array:
    array = as_array(e, a)
    if array.ndim < 2:
        raise Raises(ValueError("diag requires an array of at least two dimensions"))
    axes = as_axes(e, (axis1, axis2), array.ndim)
    return replace(_diagonal(e, array, as_index(e, offset), axes), is_writable=False)


@registry.primitive(np.diag)
def diag(e: Emitter, v: Value, k: Value = 0) -> Array:
    array, offset = as_array(e, v), as_index(e, k)
    if array.ndim == 2:
        return diagonal(e, array, k)
    if array.ndim != 1:
        raise Raises(ValueError("Input must be 1- or 2-d."))
    row = e.at_least(-offset, ZERO)
    side = array.shape[0] + offset + 2 * row

    def element(i: Expr, j: Expr) -> Expr:
        return select(equal(j - i, offset), array.window.at(i - row), Const(0, array.type))

    return e.tabulate((side, side), element)


@registry.composite(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.ravel(v), k)


@registry.composite(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    target = _main_diagonal(a)
    if np.ndim(val) == 0:
        target[...] = val
    elif np.size(val):
        target[...] = np.resize(np.asarray(val, a.dtype), target.shape)


@registry.intrinsic
def _main_diagonal(e: Emitter, a: Value) -> Array:
    if not isinstance(a, Array) or a.ndim < 2:
        raise Raises(ValueError("array must be at least 2-d"))
    if a.ndim > 2:
        is_cube = all_of(equal(n, a.shape[0]) for n in a.shape)
        e.check(is_cube, ValueError, "All dimensions of input must be of equal length")
    return a.viewed((e.at_most(*a.shape[:2]),), lambda i: (i,) * a.ndim)


@registry.composite(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


@registry.composite(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or min(arr.shape) != max(arr.shape):
        raise ValueError("the array must be at least 2-d, with dimensions of equal length")
    return np.diag_indices(len(arr), arr.ndim)


@registry.composite(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@registry.composite(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@registry.composite(np.tril_indices_from)
def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return np.tril_indices(rows, k, columns)


@registry.composite(np.triu_indices_from)
def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = arr.shape
    return np.triu_indices(rows, k, columns)


@registry.composite(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    result = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    powers = result if increasing else result[:, ::-1]
    for i in range(len(x)):
        for k in range(1, result.shape[1]):
            powers[i, k] = x[i] if k == 1 else powers[i, k - 1] * x[i]
    return result
