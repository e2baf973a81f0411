"""Views that reorder, add, drop or repeat axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.exceptions import AxisError
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from headrace.expr import ONE, ZERO, Expr, at_most, equal
from headrace.frontend import iteration, registry
from headrace.frontend.builder import Builder
from headrace.frontend.numbers import constant_flag, constant_index
from headrace.frontend.numpy import arrays
from headrace.frontend.numpy.arrays import as_array, as_axes, as_axis, as_shape, is_sequence
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, kind_of, number

_BOTH = (np.ndarray, np.generic)


def like_given(b: Builder, given: Value, result: Array) -> Value:
    """`result`, except that a NumPy scalar stays one for as long as it gains no axis."""
    return arrays.scalar_or_array(b, result) if issubclass(kind_of(given), np.generic) else result


def one_or_many(b: Builder, value: Value) -> list[Value]:
    """The items of a sequence whose length is known while compiling, or else `value` alone."""
    is_many = is_sequence(value) or (isinstance(value, Array) and value.ndim)
    return iteration.unpack(b, value) if is_many else [value]


@registry.attribute(_BOTH, "T")
@registry.primitive(np.transpose, np.permute_dims)
def transpose(b: Builder, a: Value, axes: Value = None) -> Value:
    array = as_array(b, a)
    given = range(array.ndim)[::-1] if axes is None else one_or_many(b, axes)
    if len(given) != array.ndim:
        raise Raises(ValueError("axes don't match array"))
    return like_given(b, a, array.transposed(as_axes(b, tuple(given), array.ndim)))


@registry.method(_BOTH, "transpose")
def transpose_method(a: Any, *axes: Any) -> Any:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@registry.attribute(np.ndarray, "mT")
@registry.composite(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    if np.ndim(x) < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return np.swapaxes(x, -1, -2)


@registry.method(np.ndarray, "swapaxes")
@registry.primitive(np.swapaxes)
def swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Array:
    array = as_array(b, a)
    x, y = (as_axis(b, axis, array.ndim) for axis in (axis1, axis2))
    return array.transposed([{x: y, y: x}.get(d, d) for d in range(array.ndim)])


@registry.primitive(np.moveaxis)
def moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> Array:
    array = as_array(b, a)
    old, new = (as_axes(b, tuple(one_or_many(b, x)), array.ndim) for x in (source, destination))
    if len(old) != len(new):
        raise Raises(ValueError("source and destination must have the same number of elements"))
    moved = dict(zip(new, old, strict=True))
    others = (d for d in range(array.ndim) if d not in old)
    return array.transposed([moved[d] if d in moved else next(others) for d in range(array.ndim)])


@registry.primitive(np.rollaxis)
def rollaxis(b: Builder, a: Value, axis: Value, start: Value = 0) -> Value:
    array = as_array(b, a)
    source, before = as_axis(b, axis, array.ndim), constant_index(b, start, "an axis")
    if not -array.ndim <= before <= array.ndim:
        raise Raises(AxisError(before, array.ndim))
    before += array.ndim * (before < 0)
    return moveaxis(b, array, source, before - (source < before))


@registry.primitive(np.expand_dims)
def expand_dims(b: Builder, a: Value, axis: Value) -> Array:
    array, given = as_array(b, a), tuple(one_or_many(b, axis))
    rank = array.ndim + len(given)
    new = as_axes(b, given, rank)
    kept = [d for d in range(rank) if d not in new]
    shape = [array.shape[kept.index(d)] if d in kept else ONE for d in range(rank)]
    return array.viewed(shape, lambda *at: [at[d] for d in kept])


@registry.method(_BOTH, "squeeze")
@registry.primitive(np.squeeze)
def squeeze(b: Builder, a: Value, axis: Value = None) -> Value:
    array = as_array(b, a)
    if axis is None or (not array.ndim and axis in (0, -1)):
        dropped = tuple(d for d, n in enumerate(array.shape) if b.fork(equal(n, 1)))
    else:
        dropped = as_axes(b, axis, array.ndim)
    for d in dropped:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        b.check(equal(array.shape[d], 1), ValueError, message)
    kept = [d for d in range(array.ndim) if d not in dropped]

    def source(*at: Expr) -> list[Expr]:
        return [at[kept.index(d)] if d in kept else ZERO for d in range(array.ndim)]

    return like_given(b, a, array.viewed([array.shape[d] for d in kept], source))


def _register_at_least(function: Any, new_axes: Sequence[tuple[int, ...]]) -> None:
    """`new_axes` lists those that an array gains, by its rank."""

    def at_least(b: Builder, *arys: Value) -> Value:
        given = [as_array(b, x) for x in arys]
        raised = [
            expand_dims(b, x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in given
        ]
        return raised[0] if len(raised) == 1 else tuple(raised)

    registry.primitive(function)(at_least)


_register_at_least(np.atleast_1d, [(0,)])
_register_at_least(np.atleast_2d, [(0, 1), (0,)])
_register_at_least(np.atleast_3d, [(0, 1, 2), (0, 2), (2,)])


@registry.primitive(np.broadcast_to)
def broadcast_to(b: Builder, array: Value, shape: Value) -> Array:
    spread = arrays.broadcast_to(b, as_array(b, array), as_shape(b, shape))
    return replace(spread, is_writable=False)


@registry.primitive(np.broadcast_arrays)
def broadcast_arrays(b: Builder, *args: Value) -> tuple[Array, ...]:
    given = [as_array(b, x) for x in args]
    pairs = zip(given, arrays.broadcast(b, *given), strict=True)
    # NumPy deprecates writing to an array that it has stretched, and the writes would race.
    return tuple(
        new if b.oracle.settle(equal(old.size, new.size)) else replace(new, is_writable=False)
        for old, new in pairs
    )


@registry.primitive(np.broadcast_shapes)
def broadcast_shapes(b: Builder, *args: Value) -> Value:
    return tuple(map(number, arrays.broadcast_shapes(b, *(as_shape(b, x) for x in args))))


@registry.primitive(sliding_window_view)
def sliding_windows(
    b: Builder, x: Value, window_shape: Value, axis: Value = None, *, writeable: Value = False
) -> Array:
    if constant_flag(b, writeable, "writeable"):
        raise Unsupported("sliding windows cannot be writeable", "Write to the array itself.")
    array, widths = as_array(b, x), as_shape(b, window_shape)
    given = range(array.ndim) if axis is None else one_or_many(b, axis)
    axes = [as_axis(b, d, array.ndim) for d in given]
    if len(axes) != len(widths):
        raise Raises(ValueError("window_shape must have one item for each axis"))
    counts = list(array.shape)
    for d, width in zip(axes, widths, strict=True):
        message = "window shape cannot be larger than input array shape"
        b.check(at_most(width, counts[d]), ValueError, message)
        counts[d] -= width - 1

    def source(*at: Expr) -> list[Expr]:
        position = list(at[: array.ndim])
        for d, offset in zip(axes, at[array.ndim :], strict=True):
            position[d] += offset
        return position

    return replace(array.viewed((*counts, *widths), source), is_writable=False)


@registry.primitive(normalize_axis_index)
def normalized_axis(b: Builder, axis: Value, ndim: Value) -> int:
    return as_axis(b, axis, constant_index(b, ndim, "a rank"))
