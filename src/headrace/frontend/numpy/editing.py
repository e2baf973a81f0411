"""Copies of an array with parts inserted or deleted along an axis."""

from typing import Any

import numpy as np

from headrace.frontend import registry
from headrace.frontend.numpy.rearranging import along, with_extent


def _at(axis: Any, key: Any) -> Any:
    return (*(slice(None),) * axis, key)


def _empty_with_extent(array: Any, axis: Any, extent: Any) -> Any:
    return np.empty_like(array, order="A", shape=with_extent(array.shape, axis, extent))


def _as_places(obj: Any) -> Any:
    """An array of indices or a mask; an empty list counts as indices."""
    is_empty = isinstance(obj, (list, tuple)) and len(obj) == 0
    return np.asarray(obj, np.intp if is_empty else None)


@registry.composite(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    array, axis = along(arr, axis)
    n = array.shape[axis]
    key = obj if isinstance(obj, slice) else _as_places(obj)
    if not isinstance(key, slice) and key.dtype == bool and key.shape != (n,):
        raise ValueError("a boolean argument to delete must match the length of the axis")
    if isinstance(key, slice) or key.ndim or key.dtype.kind not in "iu":
        is_kept = np.ones(n, bool)
        is_kept[key] = False
        return array[_at(axis, is_kept)]
    place = range(n)[obj]
    result = _empty_with_extent(array, axis, n - 1)
    result[_at(axis, slice(place))] = array[_at(axis, slice(place))]
    result[_at(axis, slice(place, None))] = array[_at(axis, slice(place + 1, None))]
    return result


@registry.composite(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    array, axis = along(arr, axis)
    n = array.shape[axis]
    given = np.arange(n)[obj] if isinstance(obj, slice) else _as_places(obj)
    if given.ndim > 1 or (given.dtype == bool and given.ndim != 1):
        raise ValueError("the places to insert at must be one-dimensional, or one integer")
    places = np.nonzero(given)[0] if given.dtype == bool else given
    if ((places < -n) | (places > n)).any():
        raise IndexError("a place to insert at is out of bounds")
    if places.size != 1:
        return _insert_each(array, np.where(places < 0, places + n, places), values, axis)
    block = np.array(values, array.dtype, copy=None, ndmin=array.ndim)
    block = block if places.ndim else np.moveaxis(block, 0, axis)
    return _insert_block(array, places.item(), block, axis)


def _insert_block(array: Any, place: Any, block: Any, axis: Any) -> Any:
    n, count = array.shape[axis], block.shape[axis]
    start = place + n if place < 0 else place
    result = _empty_with_extent(array, axis, n + count)
    result[_at(axis, slice(start))] = array[_at(axis, slice(start))]
    result[_at(axis, slice(start, start + count))] = block
    result[_at(axis, slice(start + count, None))] = array[_at(axis, slice(start, None))]
    return result


def _insert_each(array: Any, places: Any, values: Any, axis: Any) -> Any:
    n, places = array.shape[axis], np.atleast_1d(places)
    counts = np.zeros(n + 1, np.intp)
    for place in places:
        counts[place] += 1
    # Each old element follows the new ones at its place, which keep the order that they came in.
    free = np.arange(n + 1) + np.cumsum(counts) - counts
    targets = np.empty(len(places), np.intp)
    for k, place in enumerate(places):
        targets[k] = free[place]
        free[place] += 1
    result = _empty_with_extent(array, axis, n + len(places))
    result[_at(axis, targets)] = values
    result[_at(axis, free[:n])] = array
    return result
