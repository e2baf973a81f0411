"""Arrays joined along an axis. The sequence of them may be one whose length is not constant."""

from typing import Any

import numpy as np

from headrace.expr import ZERO, all_of, at_most, cast, equal
from headrace.frontend import iteration, registry
from headrace.frontend.builder import Builder
from headrace.frontend.numbers import as_index
from headrace.frontend.numpy.arrays import as_axis
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value, element_type, memory_order, number


def join(items: Any, prepare: Any, axis: Any, out: Any, dtype: Any, casting: Any) -> Any:
    """`prepare(item)` for all of `items`, end to end along `axis`."""
    if len(items) == 0:
        raise ValueError("need at least one array to concatenate")
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both")
    models = tuple(prepare(item) for item in _models(items))
    common = np.result_type(*models)
    wanted = dtype if out is None else out.dtype
    length = 0
    for item in items:
        part = prepare(item)
        length = _length_with(length, part, models[0], axis)
        common = np.promote_types(common, part.dtype)
        if not np.can_cast(part.dtype, common if wanted is None else wanted, casting):
            raise TypeError("cannot cast the arrays to the dtype of the result by this rule")
    result = _result(models, axis, length, common if wanted is None else wanted, out)
    offset = 0
    for item in items:
        offset = _place(result, prepare(item), axis, offset)
    return result


@registry.intrinsic
def _models(b: Builder, items: Value) -> tuple[Value, ...]:
    """The items that decide the layout: all, or the first if a loop must run over them."""
    sequence = iteration.counted(b, items)
    return tuple(iteration.unpack(b, items)) if sequence.is_static else (sequence.at(ZERO),)


@registry.intrinsic
def _length_with(b: Builder, length: Value, part: Array, first: Array, axis: Value) -> Value:
    if not first.ndim:
        raise Raises(ValueError("zero-dimensional arrays cannot be concatenated"))
    along = as_axis(b, axis, first.ndim)
    if part.ndim != first.ndim:
        raise Raises(ValueError("all the input arrays must have same number of dimensions"))
    for d, (wanted, given) in enumerate(zip(first.shape, part.shape, strict=True)):
        if d != along:
            message = (
                f"the arrays to join must match along dimension {d}, but have sizes {{}} and {{}}"
            )
            b.check(equal(wanted, given), ValueError, message, wanted, given)
    return number(as_index(b, length) + part.shape[along])


@registry.intrinsic
def _result(
    b: Builder, models: Value, axis: Value, length: Value, dtype: Value, out: Value
) -> Array:
    shape, total = list(models[0].shape), as_index(b, length)
    b.oracle.assume(at_most(0, total))
    shape[as_axis(b, axis, len(shape))] = total
    if not isinstance(out, Array):
        return b.allocate(shape, element_type(dtype), memory_order(*models))
    if out.ndim != len(shape):
        raise Raises(ValueError("Output array has wrong dimensionality"))
    b.check(all_of(map(equal, out.shape, shape)), ValueError, "Output array is the wrong shape")
    return out


@registry.intrinsic
def _place(b: Builder, result: Array, part: Array, axis: Value, offset: Value) -> Value:
    """Writes `part`, which is known to fit, at `offset`, and gives the offset after it."""
    d, start = as_axis(b, axis, result.ndim), as_index(b, offset)
    target = result.viewed(part.shape, lambda *at: (*at[:d], at[d] + start, *at[d + 1 :]))
    b.store(target, lambda *at: cast(b.read(part, *at), result.type))
    return number(start + part.shape[d])


@registry.composite(np.concatenate, np.concat)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if axis is not None:
        return join(arrays, np.asarray, axis, out, dtype, casting)
    return join(arrays, lambda x: _flattened(x, arrays), 0, out, dtype, casting)


def _flattened(item: Any, items: Any) -> Any:
    """Here alone a Python number takes the dtype of the arrays beside it."""
    if type(item) in (int, float, complex):
        others = (x if np.isscalar(x) else np.asarray(x) for x in _models(items))
        return np.array([item], np.result_type(item, *others))
    return np.ravel(item)


@registry.composite(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    return join(arrays, lambda x: np.expand_dims(x, axis), axis, out, dtype, casting)


@registry.composite(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if len(tup) == 0:
        raise ValueError("need at least one array to concatenate")
    return join(tup, np.atleast_1d, 1 if np.ndim(tup[0]) > 1 else 0, None, dtype, casting)


@registry.composite(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return join(tup, np.atleast_2d, 0, None, dtype, casting)


@registry.composite(np.dstack)
def dstack(tup: Any) -> Any:
    return join(tup, np.atleast_3d, 2, None, None, "same_kind")


def as_columns(a: Any) -> Any:
    return np.atleast_2d(a).T if np.ndim(a) < 2 else np.asarray(a)


@registry.composite(np.column_stack)
def column_stack(tup: Any) -> Any:
    return join(tup, as_columns, 1, None, None, "same_kind")


@registry.composite(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)
