"""Sorting and partitioning, which NumPy does at run time on the program's own memory."""

from typing import Any

import numpy as np

from headrace.expr import INT64
from headrace.frontend import iteration, registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.exports import call_python
from headrace.frontend.numpy.arrays import as_array, as_axis, is_sequence, scalar_or_array
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value
from headrace.runtime.ordering import find_order, rearrange


@registry.method(np.ndarray, "sort")
@registry.intrinsic
def sort_in_place(
    e: Emitter, a: Array, axis: Value = -1, kind: Value = None, *, stable: Value = None
) -> None:
    call_python(e, rearrange, "sort", a, axis, kind, writes=[a], stable=stable)


@registry.method(np.ndarray, "partition")
@registry.intrinsic
def partition_in_place(
    e: Emitter, a: Array, kth: Value, axis: Value = -1, kind: Value = "introselect"
) -> None:
    call_python(e, rearrange, "partition", a, kth, axis, kind, writes=[a])


def _working_copy(a: Any, axis: Any) -> Any:
    return np.asarray(a).flatten() if axis is None else np.array(a)


@registry.composite(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    result = _working_copy(a, axis)
    result.sort(-1 if axis is None else axis, kind, stable=stable)
    return result


@registry.composite(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> Any:
    result = _working_copy(a, axis)
    result.partition(kth, -1 if axis is None else axis, kind)
    return result


def _order(e: Emitter, function: str, a: Value, axis: Value, **options: Value) -> Array:
    array = as_array(e, a)
    result = e.allocate((array.size,) if axis is None or not array.ndim else array.shape, INT64)
    call_python(e, find_order, function, result, array, writes=[result], axis=axis, **options)
    return result


@registry.method(np.ndarray, "argsort")
@registry.primitive(np.argsort)
def argsort(
    e: Emitter, a: Value, axis: Value = -1, kind: Value = None, *, stable: Value = None
) -> Array:
    return _order(e, "argsort", a, axis, kind=kind, stable=stable)


@registry.method(np.ndarray, "argpartition")
@registry.primitive(np.argpartition)
def argpartition(
    e: Emitter, a: Value, kth: Value, axis: Value = -1, kind: Value = "introselect"
) -> Array:
    return _order(e, "argpartition", a, axis, kth=kth, kind=kind)


@registry.primitive(np.lexsort)
def lexsort(e: Emitter, keys: Value, axis: Value = -1) -> Value:
    if is_sequence(keys):
        keys = tuple(as_array(e, key) for key in iteration.unpack(e, keys))
    if keys == () or not (isinstance(keys, tuple) or as_array(e, keys).ndim):
        raise Raises(TypeError("need sequence of keys with len > 0 in lexsort"))
    shape = keys[0].shape if isinstance(keys, tuple) else keys.shape[1:]
    result = e.allocate(shape, INT64)
    along = as_axis(e, axis, len(shape) or 1)
    call_python(e, find_order, "lexsort", result, keys, along, writes=[result])
    return scalar_or_array(e, result)
