"""What every family needs: conversion to arrays, broadcasting, axes and shapes."""

from collections.abc import Sequence

import numpy as np
from numpy.exceptions import AxisError

from headrace.expr import (
    ONE,
    ZERO,
    Expr,
    Type,
    any_of,
    at_most,
    cast,
    equal,
    index,
    value_of,
    where,
)
from headrace.frontend import iteration, lists
from headrace.frontend.control import loop, operate
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import as_index, constant_index, convert
from headrace.frontend.protocols import for_numpy
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import (
    Array,
    Mutable,
    Range,
    Shape,
    Table,
    Value,
    describe,
    element_type,
    is_number,
    kind_of,
    memory_order,
    options_of,
)
from headrace.ir import Tasklet

_NARROWER_LIST = (
    "in this call the list holds only its narrower type of numbers, so an array of it would change "
    "its dtype; give all items one type, such as 0.0 in place of 0"
)


def is_sequence(value: Value) -> bool:
    return isinstance(value, tuple | range | Range | Table) or kind_of(value) is list


def as_array(e: Emitter, value: Value, type: Type | None = None) -> Array:
    """What `np.asarray` gives."""
    if not is_number(value):
        value = for_numpy(e, e.definite(value))
    if isinstance(value, Array):
        return value if type is None or type is value.type else copy(e, value, type)
    shape, dtypes = _survey(e, value)
    if type is None:
        type = element_type(np.result_type(*dtypes) if dtypes else np.float64)
        if (settled := _settled(e, value, type)) is not value:
            return as_array(e, settled)
    if is_number(value):
        element = convert(e, value, type)
        return e.tabulate((), lambda: element)
    array = e.allocate(shape, type)
    _fill(e, array, value)
    return array


def _settled(e: Emitter, value: Value, widest: Type) -> Value:
    """`value` with no choice of numbers left whose outcome decides whether it is of `widest`."""

    def items_of(value: Value) -> Value:
        held = lists.contents(e, value) if isinstance(value, Mutable) else value
        return held if isinstance(held, tuple) and not isinstance(held, lists.Growing) else None

    def leaves(value: Value) -> list[Value]:
        items = items_of(value)
        return [value] if items is None else [leaf for item in items for leaf in leaves(item)]

    def decided(value: Value) -> Value:
        items = items_of(value)
        return e.definite(value) if items is None else tuple(map(decided, items))

    kinds = [set(_survey(e, x)[1]) for x in leaves(value) if is_number(x)]
    is_open = any(len(options) > 1 for options in kinds) and {widest.dtype} not in kinds
    return decided(value) if is_open else value


def _survey(e: Emitter, value: Value) -> tuple[Shape, list[np.dtype[np.generic]]]:
    """The shape of a nested sequence by its first items, and the dtypes of all of them."""
    value = for_numpy(e, value)
    if is_number(value):
        return (), [np.result_type(x if type(x) is int else kind_of(x)) for x in options_of(value)]
    value = e.definite(value)
    if isinstance(value, Array):
        return value.shape, [value.dtype]
    if not is_sequence(value):
        raise Unsupported(f"an array or a number is needed here, not {describe(value)}")
    if isinstance(value, Table):
        if e.fork(equal(value.numbers.shape[0], 0)):
            return (ZERO,), []
        if value.are_integers is not None:
            e.call(_require_a_float, value.are_integers)
        return value.numbers.shape, [value.numbers.dtype]
    items = iteration.counted(e, value)
    if items.is_static:
        parts = [_survey(e, item) for item in iteration.unpack(e, value)]
        inner, dtypes = parts[0][0] if parts else (), [x for _, found in parts for x in found]
        return (items.count, *inner), dtypes
    count = e.at_least(items.count, ZERO)
    if isinstance(value, Mutable):
        samples = lists.contents(e, value).schema.samples
        kinds = [kind_of(x) for item, _ in samples for x in options_of(item) if is_number(x)]
        widest = tuple(dict.fromkeys(x for x in kinds if np.dtype(x) == np.result_type(*kinds)))
        if len({np.dtype(kind) for kind in kinds}) > 1:
            e.call(_require_one_of, value, widest or tuple(dict.fromkeys(kinds)))
        is_like_empty = bool(kinds) and np.result_type(*kinds) == np.float64
        if not is_like_empty and e.fork(equal(count, 0)):
            return (ZERO,), []
        if is_like_empty:
            return (count,), [np.dtype(np.float64)]
    inner, dtypes = _survey(e, items.at(ZERO))
    if inner and len(set(dtypes)) > 1 and isinstance(value, Mutable):
        wide = np.result_type(*dtypes)
        e.call(_require_row_of, value, wide)
    return (count, *inner), dtypes


def _require_one_of(items: Value, kinds: Value) -> None:
    if len(items) and not any(type(item) in kinds for item in items):
        raise TypeError(_NARROWER_LIST)


def _require_a_float(are_integers: Value) -> None:
    if are_integers.all():
        raise TypeError(_NARROWER_LIST)


def _require_row_of(rows: Value, dtype: Value) -> None:
    if not any(np.asarray(row).dtype == dtype for row in rows):
        raise TypeError(_NARROWER_LIST)


def _fill(e: Emitter, target: Array, value: Value) -> None:
    message = "setting an array element with a sequence: the items have different shapes"
    value = for_numpy(e, value)
    if is_number(value):
        e.check(equal(target.ndim, 0), ValueError, message)
        e.emit(Tasklet(target.window.at(), convert(e, value, target.type)))
        return
    value = e.definite(value)
    if isinstance(value, Table) and target.type.is_inexact and target.ndim == value.numbers.ndim:
        value = value.numbers  # To become an integer, each number must be checked.
    if isinstance(value, Array):
        e.check(equal(target.ndim, value.ndim), ValueError, message)
        for wanted, given in zip(target.shape, value.shape, strict=True):
            e.check(equal(wanted, given), ValueError, message)
        with e.each(target.shape) as at:
            e.emit(Tasklet(target.window.at(*at), cast(e.read(value, *at), target.type)))
        return
    e.check(at_most(1, target.ndim), ValueError, message)
    items = iteration.counted(e, value)
    e.check(equal(e.at_least(items.count, ZERO), target.shape[0]), ValueError, message)

    def fill_row(k: Expr) -> None:
        row, item = target.viewed(target.shape[1:], lambda *rest: (k, *rest)), items.at(k)
        operate(e, lambda: _fill(e, row, item))

    if items.is_static:
        for k in range(value_of(items.count)):
            fill_row(index(k))
    elif target.shape[0] is not ZERO:
        loop(e, "row", (ZERO, target.shape[0]), fill_row)


def copy(
    e: Emitter, array: Array, type: Type | None = None, order: Sequence[int] | None = None
) -> Array:
    """A new array with the same elements, by default in the same order in memory."""
    wanted, order = type or array.type, memory_order(array) if order is None else order
    return e.tabulate(array.shape, lambda *at: cast(e.read(array, *at), wanted), order)


def scalar_or_array(e: Emitter, array: Array) -> Value:
    """NumPy's functions give a scalar in place of an array with no dimensions."""
    return array if array.ndim else e.load(e.read(array))


def broadcast_shapes(e: Emitter, *shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result: list[Expr] = [ONE] * rank
    for shape in shapes:
        for axis, extent in enumerate(shape, rank - len(shape)):
            result[axis] = _broadcast_extent(e, result[axis], extent, shapes)
    return tuple(result)


def _broadcast_extent(e: Emitter, x: Expr, y: Expr, shapes: Sequence[Shape]) -> Expr:
    if x is ONE or y is ONE:
        return y if x is ONE else x
    if e.are_equal(x, y):
        return y if value_of(y) is not None else x
    if e.are_equal(y, ONE):
        return x
    if e.are_equal(x, ONE):
        return y
    message = "operands could not be broadcast together with shapes " + spell_shapes(*shapes)
    fits = any_of([equal(x, y), equal(x, 1), equal(y, 1)])
    e.check(fits, ValueError, message, *(extent for shape in shapes for extent in shape))
    return e.bounded(where(equal(x, 1), y, x), ZERO, None, "n")


def spell_shapes(*shapes: Sequence[Expr]) -> str:
    """A format string with a field for each extent."""
    return " ".join(f"({','.join(['{}'] * len(x))}{',' * (len(x) == 1)})" for x in shapes)


def broadcast_to(e: Emitter, array: Array, shape: Sequence[Expr], is_checked: bool = True) -> Array:
    """A view of `array` with `shape`. Unless it `is_checked`, `broadcast_shapes` gave `shape`."""
    given_shape, wanted_shape = spell_shapes(array.shape), spell_shapes(shape)
    message = f"could not broadcast an array from shape {given_shape} into shape {wanted_shape}"
    if (extra := len(shape) - array.ndim) < 0:
        e.check(equal(extra, 0), ValueError, message, *array.shape, *shape)
    strides = []
    for given, wanted in zip(array.shape, shape[extra:], strict=True):
        if given is not ONE and e.are_equal(given, wanted):
            strides.append(ONE)
        elif e.are_equal(given, ONE):
            strides.append(ZERO)
        else:
            if is_checked:
                fits = any_of([equal(given, wanted), equal(given, 1)])
                e.check(fits, ValueError, message, *array.shape, *shape)
            strides.append(e.bounded(where(equal(given, 1), 0, 1), ZERO, ONE, "stride"))
    if not extra and array.shape == tuple(shape) and ZERO not in strides:
        return array
    return array.viewed(
        shape, lambda *at: [i * s for i, s in zip(at[extra:], strides, strict=True)]
    )


def broadcast(e: Emitter, *arrays: Array) -> list[Array]:
    shape = broadcast_shapes(e, *(array.shape for array in arrays))
    return [broadcast_to(e, array, shape, is_checked=False) for array in arrays]


def as_axis(e: Emitter, axis: Value, ndim: int) -> int:
    number = constant_index(e, axis, "an axis")
    if not -ndim <= number < ndim:
        raise Raises(AxisError(number, ndim))
    return number % ndim


def as_axes(e: Emitter, axis: Value, ndim: int) -> tuple[int, ...]:
    """One axis, a sequence of them, or None for all."""
    if axis is None:
        return tuple(range(ndim))
    given = iteration.unpack(e, axis) if is_sequence(axis) else [axis]
    axes = tuple(as_axis(e, x, ndim) for x in given)
    if len(set(axes)) < len(axes):
        raise Raises(ValueError("repeated axis"))
    return axes


def as_extents(e: Emitter, shape: Value) -> Shape:
    """One integer or a sequence of them."""
    shape = shape if is_number(shape) else e.definite(shape)
    is_single = is_number(shape) or (isinstance(shape, Array) and not shape.ndim)
    return tuple(as_index(e, x) for x in ([shape] if is_single else iteration.unpack(e, shape)))


def as_shape(e: Emitter, shape: Value) -> Shape:
    extents = as_extents(e, shape)
    for extent in extents:
        e.check(at_most(0, extent), ValueError, "negative dimensions are not allowed")
    return tuple(e.let(x, "n") if x.may_overflow else x for x in extents)


def as_order(order: Value, like: Array | int) -> tuple[int, ...]:
    """The axes from slowest to fastest that "C", "F" or "K" asks for, given an array or a rank."""
    axes = tuple(range(like if isinstance(like, int) else like.ndim))
    if order in ("K", "A") and isinstance(like, Array):
        kept = memory_order(like)
        return kept if order == "K" or kept == axes[::-1] else axes
    if order not in ("C", "F", None):
        raise Raises(ValueError("order must be one of 'C', 'F', 'A', or 'K'"))
    return axes[::-1] if order == "F" else axes
