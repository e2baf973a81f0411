"""The methods `outer`, `at` and `reduceat` of ufuncs."""

from typing import Any

import numpy as np

from headrace.expr import Expr
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy import indexing
from headrace.frontend.numpy.arrays import as_array
from headrace.frontend.numpy.reductions import along, axis_of, combined, running_type, store_result
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value


@registry.method(np.ufunc, "outer")
def outer(ufunc: Any, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    return ufunc(np.asarray(a)[(..., *(None,) * np.ndim(b))], np.asarray(b), **options)


@registry.method(np.ufunc, "at")
@registry.intrinsic
def at(e: Emitter, ufunc: np.ufunc, a: Value, indices: Value, values: Value = None, /) -> None:
    if not isinstance(a, Array):
        raise Raises(TypeError("first operand must be array"))
    others = [] if values is None else [as_array(e, values)]
    if ufunc.nout != 1 or ufunc.nin != 1 + len(others):
        raise Raises(ValueError(f"{ufunc.__name__}.at cannot take {1 + len(others)} operands"))
    chosen = indexing.select(e, a, indices)
    if isinstance(chosen, Array):
        e.call(ufunc, chosen, *others, out=chosen, casting="unsafe")
        return

    def update(*elements: Expr) -> Expr:
        return combined(e, ufunc, *elements[: ufunc.nin])

    given = others[0] if others else as_array(e, False)
    indexing.scatter(e, chosen, given, update, like=given)


@registry.intrinsic
def _running_dtype(e: Emitter, ufunc: np.ufunc, array: Array, dtype: Value, out: Value) -> Value:
    return running_type(ufunc, array, dtype, out).dtype


@registry.method(np.ufunc, "reduceat")
def reduceat(
    ufunc: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    array = np.asarray(array)
    if not array.ndim:
        raise TypeError("cannot reduceat on a scalar")
    if isinstance(indices, np.ndarray) and not np.can_cast(indices.dtype, np.intp):
        raise TypeError("the indices cannot be cast safely to integers")
    starts, axis = np.asarray(indices, np.intp), axis_of(axis, array.ndim)
    if starts.ndim != 1:
        raise ValueError("the indices must have one dimension")
    count, length = len(starts), array.shape[axis]
    if np.any((starts < 0) | (starts >= length)):
        raise IndexError("an index is out of bounds in reduceat")
    dtype = _running_dtype(ufunc, array, dtype, out)
    result = np.empty((*array.shape[:axis], count, *array.shape[axis + 1 :]), dtype)
    for k in range(count):
        start = int(starts[k])
        stop = max(int(starts[k + 1]), start + 1) if k + 1 < count else length
        segment = array[along(axis, slice(start, stop))]
        result[along(axis, k)] = ufunc.reduce(segment, axis, dtype, initial=None)
    return store_result(result, out)
