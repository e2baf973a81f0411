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
from headrace.frontend.builder import Builder
from headrace.frontend.control import loop, operate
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


def as_array(b: Builder, value: Value, type: Type | None = None) -> Array:
    """What `np.asarray` gives."""
    if not is_number(value):
        value = for_numpy(b, b.definite(value))
    if isinstance(value, Array):
        return value if type is None or type is value.type else copy(b, value, type)
    shape, dtypes = _survey(b, value)
    if type is None:
        type = element_type(np.result_type(*dtypes) if dtypes else np.float64)
        if (settled := _settled(b, value, type)) is not value:
            return as_array(b, settled)
    if is_number(value):
        element = convert(b, value, type)
        return b.tabulate((), lambda: element)
    array = b.allocate(shape, type)
    _fill(b, array, value)
    return array


def _settled(b: Builder, value: Value, widest: Type) -> Value:
    """`value` with no choice of numbers left whose outcome decides whether it is of `widest`."""

    def items_of(value: Value) -> Value:
        held = lists.contents(b, value) if isinstance(value, Mutable) else value
        return held if isinstance(held, tuple) and not isinstance(held, lists.Growing) else None

    def leaves(value: Value) -> list[Value]:
        items = items_of(value)
        return [value] if items is None else [leaf for item in items for leaf in leaves(item)]

    def decided(value: Value) -> Value:
        items = items_of(value)
        return b.definite(value) if items is None else tuple(map(decided, items))

    kinds = [set(_survey(b, x)[1]) for x in leaves(value) if is_number(x)]
    is_open = any(len(options) > 1 for options in kinds) and {widest.dtype} not in kinds
    return decided(value) if is_open else value


def _survey(b: Builder, value: Value) -> tuple[Shape, list[np.dtype[np.generic]]]:
    """The shape of a nested sequence by its first items, and the dtypes of all of them."""
    value = for_numpy(b, value)
    if is_number(value):
        return (), [np.result_type(x if type(x) is int else kind_of(x)) for x in options_of(value)]
    value = b.definite(value)
    if isinstance(value, Array):
        return value.shape, [value.dtype]
    if not is_sequence(value):
        raise Unsupported(f"an array or a number is needed here, not {describe(value)}")
    if isinstance(value, Table):
        if b.fork(equal(value.numbers.shape[0], 0)):
            return (ZERO,), []
        if value.are_integers is not None:
            b.call(_require_a_float, value.are_integers)
        return value.numbers.shape, [value.numbers.dtype]
    items = iteration.counted(b, value)
    if items.is_static:
        parts = [_survey(b, item) for item in iteration.unpack(b, value)]
        inner, dtypes = parts[0][0] if parts else (), [x for _, found in parts for x in found]
        return (items.count, *inner), dtypes
    count = b.at_least(items.count, ZERO)
    if isinstance(value, Mutable):
        samples = lists.contents(b, value).schema.samples
        kinds = [kind_of(x) for item, _ in samples for x in options_of(item) if is_number(x)]
        widest = tuple(dict.fromkeys(x for x in kinds if np.dtype(x) == np.result_type(*kinds)))
        if len({np.dtype(kind) for kind in kinds}) > 1:
            b.call(_require_one_of, value, widest or tuple(dict.fromkeys(kinds)))
        is_like_empty = bool(kinds) and np.result_type(*kinds) == np.float64
        if not is_like_empty and b.fork(equal(count, 0)):
            return (ZERO,), []
        if is_like_empty:
            return (count,), [np.dtype(np.float64)]
    inner, dtypes = _survey(b, items.at(ZERO))
    if inner and len(set(dtypes)) > 1 and isinstance(value, Mutable):
        wide = np.result_type(*dtypes)
        b.call(_require_row_of, value, wide)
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


def _fill(b: Builder, target: Array, value: Value) -> None:
    message = "setting an array element with a sequence: the items have different shapes"
    value = for_numpy(b, value)
    if is_number(value):
        b.check(equal(target.ndim, 0), ValueError, message)
        b.emit(Tasklet(target.window.at(), convert(b, value, target.type)))
        return
    value = b.definite(value)
    if isinstance(value, Table) and target.type.is_inexact and target.ndim == value.numbers.ndim:
        value = value.numbers  # To become an integer, each number must be checked.
    if isinstance(value, Array):
        b.check(equal(target.ndim, value.ndim), ValueError, message)
        for wanted, given in zip(target.shape, value.shape, strict=True):
            b.check(equal(wanted, given), ValueError, message)
        with b.each(target.shape) as at:
            b.emit(Tasklet(target.window.at(*at), cast(b.read(value, *at), target.type)))
        return
    b.check(at_most(1, target.ndim), ValueError, message)
    items = iteration.counted(b, value)
    b.check(equal(b.at_least(items.count, ZERO), target.shape[0]), ValueError, message)

    def fill_row(k: Expr) -> None:
        row, item = target.viewed(target.shape[1:], lambda *rest: (k, *rest)), items.at(k)
        operate(b, lambda: _fill(b, row, item))

    if items.is_static:
        for k in range(value_of(items.count)):
            fill_row(index(k))
    elif target.shape[0] is not ZERO:
        loop(b, "row", (ZERO, target.shape[0]), fill_row)


def copy(
    b: Builder, array: Array, type: Type | None = None, order: Sequence[int] | None = None
) -> Array:
    """A new array with the same elements, by default in the same order in memory."""
    wanted, order = type or array.type, memory_order(array) if order is None else order
    return b.tabulate(array.shape, lambda *at: cast(b.read(array, *at), wanted), order)


def scalar_or_array(b: Builder, array: Array) -> Value:
    """NumPy's functions give a scalar in place of an array with no dimensions."""
    return array if array.ndim else b.load(b.read(array))


def broadcast_shapes(b: Builder, *shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result: list[Expr] = [ONE] * rank
    for shape in shapes:
        for axis, extent in enumerate(shape, rank - len(shape)):
            result[axis] = _broadcast_extent(b, result[axis], extent, shapes)
    return tuple(result)


def _broadcast_extent(b: Builder, x: Expr, y: Expr, shapes: Sequence[Shape]) -> Expr:
    if x is ONE or y is ONE:
        return y if x is ONE else x
    if b.are_equal(x, y):
        return y if value_of(y) is not None else x
    if b.are_equal(y, ONE):
        return x
    if b.are_equal(x, ONE):
        return y
    message = "operands could not be broadcast together with shapes " + spell_shapes(*shapes)
    fits = any_of([equal(x, y), equal(x, 1), equal(y, 1)])
    b.check(fits, ValueError, message, *(extent for shape in shapes for extent in shape))
    return b.bounded(where(equal(x, 1), y, x), ZERO, None, "n")


def spell_shapes(*shapes: Sequence[Expr]) -> str:
    """A format string with a field for each extent."""
    return " ".join(f"({','.join(['{}'] * len(x))}{',' * (len(x) == 1)})" for x in shapes)


def broadcast_to(b: Builder, array: Array, shape: Sequence[Expr], is_checked: bool = True) -> Array:
    """A view of `array` with `shape`. Unless it `is_checked`, `broadcast_shapes` gave `shape`."""
    given_shape, wanted_shape = spell_shapes(array.shape), spell_shapes(shape)
    message = f"could not broadcast an array from shape {given_shape} into shape {wanted_shape}"
    if (extra := len(shape) - array.ndim) < 0:
        b.check(equal(extra, 0), ValueError, message, *array.shape, *shape)
    paces = []
    for given, wanted in zip(array.shape, shape[extra:], strict=True):
        if given is not ONE and b.are_equal(given, wanted):
            paces.append(ONE)
        elif b.are_equal(given, ONE):
            paces.append(ZERO)
        else:
            if is_checked:
                fits = any_of([equal(given, wanted), equal(given, 1)])
                b.check(fits, ValueError, message, *array.shape, *shape)
            paces.append(b.bounded(where(equal(given, 1), 0, 1), ZERO, ONE, "pace"))
    if not extra and array.shape == tuple(shape) and ZERO not in paces:
        return array
    return array.viewed(shape, lambda *at: [i * p for i, p in zip(at[extra:], paces, strict=True)])


def broadcast(b: Builder, *arrays: Array) -> list[Array]:
    shape = broadcast_shapes(b, *(array.shape for array in arrays))
    return [broadcast_to(b, array, shape, is_checked=False) for array in arrays]


def as_axis(b: Builder, axis: Value, ndim: int) -> int:
    number = constant_index(b, axis, "an axis")
    if not -ndim <= number < ndim:
        raise Raises(AxisError(number, ndim))
    return number % ndim


def as_axes(b: Builder, axis: Value, ndim: int) -> tuple[int, ...]:
    """One axis, a sequence of them, or None for all."""
    if axis is None:
        return tuple(range(ndim))
    given = iteration.unpack(b, axis) if is_sequence(axis) else [axis]
    axes = tuple(as_axis(b, x, ndim) for x in given)
    if len(set(axes)) < len(axes):
        raise Raises(ValueError("repeated axis"))
    return axes


def as_extents(b: Builder, shape: Value) -> Shape:
    """One integer or a sequence of them."""
    shape = shape if is_number(shape) else b.definite(shape)
    is_single = is_number(shape) or (isinstance(shape, Array) and not shape.ndim)
    return tuple(as_index(b, x) for x in ([shape] if is_single else iteration.unpack(b, shape)))


def as_shape(b: Builder, shape: Value) -> Shape:
    extents = as_extents(b, shape)
    for extent in extents:
        b.check(at_most(0, extent), ValueError, "negative dimensions are not allowed")
    return tuple(b.let(x, "n") if x.may_overflow else x for x in extents)


def as_order(order: Value, like: Array | int) -> tuple[int, ...]:
    """The axes from slowest to fastest that "C", "F" or "K" asks for, given an array or a rank."""
    axes = tuple(range(like if isinstance(like, int) else like.ndim))
    if order in ("K", "A") and isinstance(like, Array):
        kept = memory_order(like)
        return kept if order == "K" or kept == axes[::-1] else axes
    if order not in ("C", "F", None):
        raise Raises(ValueError("order must be one of 'C', 'F', 'A', or 'K'"))
    return axes[::-1] if order == "F" else axes
