"""Grids of coordinates."""

import math
from typing import Any

import numpy as np

from headrace.frontend import registry


def _open(vectors: Any) -> Any:
    """Each vector along an axis of its own."""
    rank = len(vectors)
    return tuple(
        x[(*(None,) * d, slice(None), *(None,) * (rank - 1 - d))] for d, x in enumerate(vectors)
    )


def _dense(grids: Any) -> Any:
    shape = np.broadcast_shapes(*(grid.shape for grid in grids))
    return tuple(np.broadcast_to(grid, shape).copy() for grid in grids)


@registry.composite(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    grids = _open([np.reshape(x, -1) for x in xi])
    if indexing == "xy" and len(xi) > 1:
        grids = tuple(grid.swapaxes(0, 1) for grid in grids)
    if copy:
        return tuple(grid.copy() for grid in grids) if sparse else _dense(grids)
    return list(grids) if sparse else np.broadcast_arrays(*grids)


@registry.composite(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = tuple(dimensions)
    grids = _open([np.arange(n).astype(dtype) for n in shape])
    return grids if sparse else _stacked(grids, shape, dtype)


def _stacked(grids: Any, shape: Any, dtype: Any) -> Any:
    result = np.empty((len(shape), *shape), dtype)
    for d, grid in enumerate(grids):
        result[d] = grid
    return result


@registry.composite(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    grids = np.indices(shape, dtype, sparse=True)
    return function(*(np.broadcast_to(grid, shape).copy() for grid in grids), **kwargs)


def _as_indices(sequence: Any) -> Any:
    is_empty = not isinstance(sequence, np.ndarray) and np.size(sequence) == 0
    vector = np.asarray(sequence, np.intp if is_empty else None)
    if vector.ndim != 1:
        raise ValueError("Cross index must be 1 dimensional")
    return np.nonzero(vector)[0] if vector.dtype == bool else vector


@registry.composite(np.ix_)
def cross_indices(*args: Any) -> Any:
    return _open([_as_indices(sequence) for sequence in args])


def _ends(key: Any) -> Any:
    return 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step


def _count(start: Any, stop: Any, step: Any) -> Any:
    """An imaginary step is a number of points, which then include `stop`."""
    if np.iscomplexobj(step):
        return int(abs(step))
    if all(isinstance(x, int) for x in (start, stop, step)):
        return -((start - stop) // step)
    return math.ceil((stop - start) / step)


def _points(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    count = _count(start, stop, step)
    if np.iscomplexobj(step):
        step = (stop - start) / float(max(count - 1, 1))
    return (np.arange(count).astype(dtype) * step + start).astype(dtype)


def _dtype(ranges: Any) -> Any:
    return np.result_type(0, *(abs(x) if np.iscomplexobj(x) else x for r in ranges for x in r))


@registry.method(type(np.ogrid), "__getitem__")
def open_grid(_: Any, key: Any) -> Any:
    if isinstance(key, slice):
        start, stop, step = _ends(key)
        if np.iscomplexobj(step):
            return _points(start, stop, step, _dtype([(start, stop, step)]))
        return np.arange(start, stop, step)
    ranges = [_ends(part) for part in key]
    return _open([_points(start, stop, step, _dtype(ranges)) for start, stop, step in ranges])


@registry.method(type(np.mgrid), "__getitem__")
def dense_grid(grid: Any, key: Any) -> Any:
    grids = open_grid(grid, key)
    if isinstance(key, slice):
        return grids
    return _stacked(grids, [_count(*_ends(part)) for part in key], grids[0].dtype)
