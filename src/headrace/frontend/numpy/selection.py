"""Functions that read or write chosen elements, and that convert between kinds of index."""

import operator
from typing import Any

import numpy as np

from headrace.expr import INDEX, Expr, any_of, apply, cast, equal, less, maximum, minimum, remainder
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy.arrays import as_axis, scalar_or_array
from headrace.frontend.numpy.indexing import check_indices
from headrace.frontend.numpy.reductions import store_result
from headrace.frontend.numpy.reshaping import unravel
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value
from headrace.ir import Loop, Tasklet

_MODES = {
    "raise": lambda i, n: apply("wrap_index", i, n),
    "wrap": lambda i, n: remainder(i, maximum(n, 1)),
    "clip": lambda i, n: maximum(minimum(i, n - 1), 0),
}


def _converted(x: Any, dtype: Any, casting: Any) -> Any:
    """An array must obey the rule of casting; a list or a number is simply converted."""
    if isinstance(x, np.ndarray) and not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"Cannot cast array data to {np.dtype(dtype)} by the rule '{casting}'")
    return np.asarray(x, dtype)


def as_positions(indices: Any) -> Any:
    if isinstance(indices, np.ndarray) and indices.dtype.kind in "biu":
        return indices
    return _converted(indices, np.intp, "same_kind")


def _check_mode(e: Emitter, mode: Value, indices: Array, extent: Expr, axis: int) -> None:
    if mode not in _MODES:
        raise Raises(ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'"))
    has_room = any_of([less(0, extent), equal(indices.size, 0)])
    e.check(has_room, IndexError, "cannot index an empty axis")
    if mode == "raise":
        check_indices(e, indices, extent, axis)


@registry.method(np.ndarray, "take")
@registry.composite(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    array = np.ravel(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    if out is not None and not np.can_cast(out.dtype, array.dtype):
        raise TypeError("Cannot cast the output to the dtype of the array by the rule 'safe'")
    return store_result(_take(array, as_positions(indices), 0 if axis is None else axis, mode), out)


@registry.intrinsic
def _take(e: Emitter, array: Array, indices: Array, axis: Value, mode: Value) -> Value:
    first = as_axis(e, axis, array.ndim)
    end, extent = first + indices.ndim, array.shape[first]
    _check_mode(e, mode, indices, extent, first)

    def element(*at: Expr) -> Expr:
        place = _MODES[mode](cast(e.read(indices, *at[first:end]), INDEX), extent)
        return array.window.at(*at[:first], place, *at[end:])

    shape = (*array.shape[:first], *indices.shape, *array.shape[first + 1 :])
    return scalar_or_array(e, e.tabulate(shape, element))


@registry.method(np.ndarray, "put")
def put_method(a: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
    np.put(a, indices, values, mode)


@registry.composite(np.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    if not isinstance(a, np.ndarray):
        raise TypeError("argument 1 must be numpy.ndarray")
    # Both are copies, as they may be views of what is written.
    places, values = as_positions(ind).flatten(), np.asarray(v, a.dtype).flatten()
    if values.size:
        _put(a, places, values, mode)


@registry.intrinsic
def _put(e: Emitter, target: Array, places: Array, values: Array, mode: Value) -> None:
    _check_mode(e, "clip" if mode == "raise" else mode, places, target.size, 0)
    e.will_write(target)
    with e.each(places.shape, kind=Loop) as (k,):
        if mode == "raise":  # Unlike an assignment, it has written all before the index at fault.
            check_indices(e, places.viewed((), lambda: [k]), target.size, 0)
        flat = e.let(_MODES[mode](cast(places.window.at(k), INDEX), target.size), "place")
        turn = k if e.are_equal(values.size, places.size) else remainder(k, values.size)
        e.emit(Tasklet(target.window.at(*unravel(flat, target.shape)), values.window.at(turn)))


def _flat_mask_and_values(array: Any, mask: Any, values: Any) -> Any:
    if not isinstance(array, np.ndarray):
        raise TypeError("argument 1 must be numpy.ndarray")
    if np.size(mask) != array.size:
        raise ValueError("mask and data must be the same size")
    return np.asarray(mask, bool).ravel(), _converted(values, array.dtype, "safe").ravel()


@registry.composite(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    chosen, given = _flat_mask_and_values(a, mask, values)
    if np.ndim(values) == 0:
        a[...] = np.where(chosen.reshape(a.shape), given[0], a)
    elif given.size:
        repeated = np.take(given, np.arange(a.size), mode="wrap").reshape(a.shape)
        a[...] = np.where(chosen.reshape(a.shape), repeated, a)


@registry.composite(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    chosen, given = _flat_mask_and_values(arr, mask, vals)
    if given.size == 0 and chosen.any():
        raise ValueError("Cannot insert from an empty array!")
    np.put(arr, np.flatnonzero(chosen), given)


@registry.intrinsic
def _axis_number(e: Emitter, axis: Value, ndim: int) -> int:
    return as_axis(e, axis, ndim)


def _key_along(array: Any, indices: Any, axis: Any) -> Any:
    """The key that picks by `indices` along `axis`, and every position along the others."""
    along, rank = _axis_number(axis, array.ndim), array.ndim
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != rank:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices if d == along else np.arange(n)[(slice(None), *(None,) * (rank - 1 - d))]
        for d, n in enumerate(array.shape)
    )


@registry.composite(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array = arr.ravel() if axis is None else arr
    return array[_key_along(array, indices, 0 if axis is None else axis)]


@registry.composite(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr[_key_along(arr, indices, axis)] = values


@registry.composite(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.nonzero(condition)[0], axis, out)


@registry.method(np.ndarray, "compress")
def compress_method(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return np.compress(condition, a, axis, out)


@registry.composite(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


@registry.composite(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(np.ravel(a))[0]


@registry.composite(np.argwhere)
def argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        return np.argwhere(np.ravel(a))[:, :0]
    return np.array(np.nonzero(a)).T


def _extents(shape: Any, order: Any) -> Any:
    """The extents, and for each the number of elements that one step along it passes."""
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    extents = tuple(operator.index(n) for n in ((shape,) if np.ndim(shape) == 0 else tuple(shape)))
    faster = (extents[d + 1 :] if order == "C" else extents[:d] for d, _ in enumerate(extents))
    return extents, tuple(_product(part) for part in faster)


def _product(extents: Any) -> Any:
    if len(extents) == 0:
        return 1
    if extents[0] < 0:
        raise ValueError("dimensions must not be negative")
    return extents[0] * _product(extents[1:])


def _integers(indices: Any) -> Any:
    if np.asarray(indices).dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    return np.asarray(indices, np.intp)


@registry.composite(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> Any:
    flat = _integers(indices)
    extents, strides = _extents(shape, order)
    if len(extents) == 0 and flat.ndim:
        raise ValueError("multiple indices are not supported for 0d arrays")
    if ((flat < 0) | (flat >= _product(extents))).any():
        raise ValueError("an index is out of bounds for an array of this size")
    return tuple(flat // stride % n for n, stride in zip(extents, strides, strict=True))


@registry.composite(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    extents, strides = _extents(dims, order)
    modes = (mode,) * len(extents) if isinstance(mode, str) else mode
    if len(multi_index) != len(extents) or len(modes) != len(extents):
        raise ValueError("multi_index and mode need an item for each dimension")
    flat = np.intp(0)
    for d, n in enumerate(extents):
        flat = flat + _coordinate(_integers(multi_index[d]), n, modes[d]) * strides[d]
    if _product(extents) == 0 and flat.size:
        raise ValueError("cannot index an array whose shape has zero entries")
    return flat


def _coordinate(i: Any, n: Any, mode: Any) -> Any:
    if mode == "wrap":
        return i % n
    if mode == "clip":
        return np.clip(i, 0, n - 1)
    if mode != "raise":
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    if ((i < 0) | (i >= n)).any():
        raise ValueError("invalid entry in coordinates array")
    return i
