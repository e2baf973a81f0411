"""New arrays: from a shape, from a sequence, from a range, or as copies."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.expr import (
    FLOAT64,
    INDEX,
    ONE,
    ZERO,
    Type,
    all_of,
    any_of,
    apply,
    cast,
    equal,
    maximum,
)
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.iteration import range_count
from headrace.frontend.layouts import is_dense
from headrace.frontend.numbers import check_fits, constant_index, convert, is_nonzero, scalar_of
from headrace.frontend.numpy import arrays
from headrace.frontend.numpy.arrays import as_array, as_order, as_shape, broadcast_to, copy
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, element_type, is_number, kind_of, memory_order
from headrace.ir import dense_strides


def _type(dtype: Value, default: Type = FLOAT64) -> Type:
    return default if dtype is None else element_type(dtype)


@registry.primitive(np.empty)
def empty(e: Emitter, shape: Value, dtype: Value = None, order: Value = "C") -> Array:
    extents = as_shape(e, shape)
    return e.allocate(extents, _type(dtype), as_order(order, len(extents)))


@registry.primitive(np.full)
def full(
    e: Emitter, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C"
) -> Array:
    extents = as_shape(e, shape)
    type = _type(dtype, as_array(e, fill_value).type)
    return _filled(e, extents, fill_value, type, as_order(order, len(extents)))


def _filled(e: Emitter, shape: Any, value: Value, type: Type, order: tuple[int, ...]) -> Array:
    source = as_array(e, value, type if is_number(value) and kind_of(value) is int else None)
    return copy(e, broadcast_to(e, source, shape), type, order)


@registry.composite(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 0, float if dtype is None else dtype, order)


@registry.composite(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 1, float if dtype is None else dtype, order)


def _like(e: Emitter, a: Value, dtype: Value, order: Value, shape: Value) -> tuple[Any, Type, Any]:
    model = as_array(e, a)
    extents = model.shape if shape is None else as_shape(e, shape)
    is_alike = len(extents) == model.ndim
    axes = (
        as_order(order, model) if is_alike else as_order("F" * (order == "F") or "C", len(extents))
    )
    return extents, _type(dtype, model.type), axes


@registry.primitive(np.empty_like)
def empty_like(
    e: Emitter, prototype: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None
) -> Array:
    return e.allocate(*_like(e, prototype, dtype, order, shape))


@registry.primitive(np.full_like)
def full_like(
    e: Emitter,
    a: Value,
    fill_value: Value,
    dtype: Value = None,
    order: Value = "K",
    *,
    shape: Value = None,
) -> Array:
    extents, type, axes = _like(e, a, dtype, order, shape)
    return _filled(e, extents, fill_value, type, axes)


@registry.composite(np.zeros_like)
def zeros_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 0, dtype, order, shape=shape)


@registry.composite(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 1, dtype, order, shape=shape)


@registry.primitive(np.array)
def array(
    e: Emitter,
    object: Value,
    dtype: Value = None,
    *,
    copy: Value = True,
    order: Value = "K",
    ndmin: Value = 0,
) -> Array:
    type = None if dtype is None else element_type(dtype)
    result = object if isinstance(object, Array) else as_array(e, object, type)
    axes = as_order(order or "K", result)
    fits = type in (None, result.type) and not (copy and result is object)
    fits = fits and (order in ("K", "A", None) or is_contiguous(e, result, axes))
    if copy is False and not (fits and result is object):
        raise Raises(ValueError("Unable to avoid copy while creating an array as requested."))
    if not fits:
        result = arrays.copy(e, result, type, axes)
    extra = max(constant_index(e, ndmin, "ndmin") - result.ndim, 0)
    return result.viewed((ONE,) * extra + result.shape, lambda *at: at[extra:]) if extra else result


def is_contiguous(e: Emitter, array: Array, order: tuple[int, ...]) -> bool:
    """NumPy's flag for it, which ignores the strides of axes of length one and of empty arrays."""
    if is_dense(e, array, order):
        return True
    triples = zip(array.strides, dense_strides(array.shape, order), array.shape, strict=True)
    each = all_of(any_of([equal(given, dense), equal(n, 1)]) for given, dense, n in triples)
    return e.fork(any_of([each, equal(array.size, 0)]))


@registry.composite(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return np.array(a, dtype, copy=copy, order=order)


@registry.composite(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = np.array(list(iter), dtype)
    if len(items) < count:
        raise ValueError("iterator too short")
    return items[: len(items) if count < 0 else count]


@registry.method(np.ndarray, "view")
@registry.intrinsic
def view(e: Emitter, a: Array, dtype: Value = None) -> Array:
    type = _type(dtype, a.type)
    if type is a.type:
        return replace(a)
    if type.size != a.type.size or type.kind == "b":
        raise Unsupported(
            "a view must keep the size of the items, and not be boolean", "Use astype."
        )
    container = e.container(a.shape, type, memory_order(a))
    return e.reinterpret(a, replace(container, given_strides=a.strides))


@registry.composite(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return np.array(a, dtype, copy=None, order="C", ndmin=1)


@registry.composite(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.array(a, dtype, copy=None, order="F", ndmin=1)


@registry.composite(np.copy)
def copy_function(a: Any, order: Any = "K") -> Any:
    return np.array(a, order=order)


@registry.method(np.ndarray, "copy")
def copy_method(a: Any, order: Any = "C") -> Any:
    return np.array(a, order=order)


@registry.method((np.ndarray, np.generic), "astype")
@registry.composite(np.astype)
def astype(a: Any, dtype: Any, order: Any = "K", *, copy: Any = True) -> Any:
    converted = np.array(np.asarray(a), dtype, copy=True if copy else None, order=order)
    return converted if isinstance(a, np.ndarray) else converted[()]


@registry.primitive(np.arange)
def arange(
    e: Emitter, start: Value = None, stop: Value = None, step: Value = None, dtype: Value = None
) -> Array:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    ends = [scalar_of(e, x) for x in (start, stop, 1 if step is None else step)]
    natural = element_type(np.result_type(np.intp, *(np.dtype(x.kind) for x in ends)))
    if natural.kind == "c":
        raise Unsupported("np.arange of complex numbers is not supported")
    type = _type(dtype, natural)
    e.check(is_nonzero(ends[2].expr), ZeroDivisionError, "division by zero")
    if natural.is_integer:
        first, last, increment = (convert(e, x, INDEX) for x in ends)
        count = e.at_least(range_count(e, first, last, increment), ZERO)
        return e.tabulate((count,), lambda i: cast(first + increment * i, type))
    # NumPy takes the step from the first two elements, as they are once rounded.
    span = e.call(operator.truediv, e.call(operator.sub, ends[1], ends[0]), ends[2])
    length = apply("ceil", convert(e, span, FLOAT64))
    check_fits(e, length, INDEX)
    count = e.bounded(maximum(cast(length, INDEX), 0), ZERO, None, "n")
    first, second = (convert(e, x, type) for x in (ends[0], e.call(operator.add, ends[0], ends[2])))
    increment = e.let(apply("subtract", second, first), "step")
    return e.tabulate(
        (count,), lambda i: apply("add", first, apply("multiply", cast(i, type), increment))
    )
