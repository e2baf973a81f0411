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
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import constant_flag, constant_index
from headrace.frontend.numpy import arrays
from headrace.frontend.numpy.arrays import as_array, as_axes, as_axis, as_shape, is_sequence
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, kind_of, number

_BOTH = (np.ndarray, np.generic)


def like_given(e: Emitter, given: Value, result: Array) -> Value:
    """`result`, except that a NumPy scalar stays one for as long as it gains no axis."""
    return arrays.scalar_or_array(e, result) if issubclass(kind_of(given), np.generic) else result


def one_or_many(e: Emitter, value: Value) -> list[Value]:
    """The items of a sequence whose length is known while compiling, or else `value` alone."""
    is_many = is_sequence(value) or (isinstance(value, Array) and value.ndim)
    return iteration.unpack(e, value) if is_many else [value]


@registry.attribute(_BOTH, "T")
@registry.primitive(np.transpose, np.permute_dims)
def transpose(e: Emitter, a: Value, axes: Value = None) -> Value:
    array = as_array(e, a)
    given = range(array.ndim)[::-1] if axes is None else one_or_many(e, axes)
    if len(given) != array.ndim:
        raise Raises(ValueError("axes don't match array"))
    return like_given(e, a, array.transposed(as_axes(e, tuple(given), array.ndim)))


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
def swapaxes(e: Emitter, a: Value, axis1: Value, axis2: Value) -> Array:
    array = as_array(e, a)
    x, y = (as_axis(e, axis, array.ndim) for axis in (axis1, axis2))
    return array.transposed([{x: y, y: x}.get(d, d) for d in range(array.ndim)])


@registry.primitive(np.moveaxis)
def moveaxis(e: Emitter, a: Value, source: Value, destination: Value) -> Array:
    array = as_array(e, a)
    old, new = (as_axes(e, tuple(one_or_many(e, x)), array.ndim) for x in (source, destination))
    if len(old) != len(new):
        raise Raises(ValueError("source and destination must have the same number of elements"))
    moved = dict(zip(new, old, strict=True))
    others = (d for d in range(array.ndim) if d not in old)
    return array.transposed([moved[d] if d in moved else next(others) for d in range(array.ndim)])


@registry.primitive(np.rollaxis)
def rollaxis(e: Emitter, a: Value, axis: Value, start: Value = 0) -> Value:
    array = as_array(e, a)
    source, before = as_axis(e, axis, array.ndim), constant_index(e, start, "an axis")
    if not -array.ndim <= before <= array.ndim:
        raise Raises(AxisError(before, array.ndim))
    before += array.ndim * (before < 0)
    return moveaxis(e, array, source, before - (source < before))


@registry.primitive(np.expand_dims)
def expand_dims(e: Emitter, a: Value, axis: Value) -> Array:
    array, given = as_array(e, a), tuple(one_or_many(e, axis))
    rank = array.ndim + len(given)
    new = as_axes(e, given, rank)
    kept = [d for d in range(rank) if d not in new]
    shape = [array.shape[kept.index(d)] if d in kept else ONE for d in range(rank)]
    return array.viewed(shape, lambda *at: [at[d] for d in kept])


@registry.method(_BOTH, "squeeze")
@registry.primitive(np.squeeze)
def squeeze(e: Emitter, a: Value, axis: Value = None) -> Value:
    array = as_array(e, a)
    if axis is None or (not array.ndim and axis in (0, -1)):
        dropped = tuple(d for d, n in enumerate(array.shape) if e.fork(equal(n, 1)))
    else:
        dropped = as_axes(e, axis, array.ndim)
    for d in dropped:
        message = "cannot select an axis to squeeze out which has size not equal to one"
        e.check(equal(array.shape[d], 1), ValueError, message)
    kept = [d for d in range(array.ndim) if d not in dropped]

    def source(*at: Expr) -> list[Expr]:
        return [at[kept.index(d)] if d in kept else ZERO for d in range(array.ndim)]

    return like_given(e, a, array.viewed([array.shape[d] for d in kept], source))


def _register_at_least(function: Any, new_axes: Sequence[tuple[int, ...]]) -> None:
    """`new_axes` lists those that an array gains, by its rank."""

    def at_least(e: Emitter, *arys: Value) -> Value:
        given = [as_array(e, x) for x in arys]
        raised = [
            expand_dims(e, x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in given
        ]
        return raised[0] if len(raised) == 1 else tuple(raised)

    registry.primitive(function)(at_least)


_register_at_least(np.atleast_1d, [(0,)])
_register_at_least(np.atleast_2d, [(0, 1), (0,)])
_register_at_least(np.atleast_3d, [(0, 1, 2), (0, 2), (2,)])


@registry.primitive(np.broadcast_to)
def broadcast_to(e: Emitter, array: Value, shape: Value) -> Array:
    spread = arrays.broadcast_to(e, as_array(e, array), as_shape(e, shape))
    return replace(spread, is_writable=False)


@registry.primitive(np.broadcast_arrays)
def broadcast_arrays(e: Emitter, *args: Value) -> tuple[Array, ...]:
    given = [as_array(e, x) for x in args]
    pairs = zip(given, arrays.broadcast(e, *given), strict=True)
    # NumPy deprecates writing to an array that it has stretched, and the writes would race.
    return tuple(
        new if e.oracle.settle(equal(old.size, new.size)) else replace(new, is_writable=False)
        for old, new in pairs
    )


@registry.primitive(np.broadcast_shapes)
def broadcast_shapes(e: Emitter, *args: Value) -> Value:
    return tuple(map(number, arrays.broadcast_shapes(e, *(as_shape(e, x) for x in args))))


@registry.primitive(sliding_window_view)
def sliding_windows(
    e: Emitter, x: Value, window_shape: Value, axis: Value = None, *, writeable: Value = False
) -> Array:
    if constant_flag(e, writeable, "writeable"):
        raise Unsupported("sliding windows cannot be writeable", "Write to the array itself.")
    array, widths = as_array(e, x), as_shape(e, window_shape)
    given = range(array.ndim) if axis is None else one_or_many(e, axis)
    axes = [as_axis(e, d, array.ndim) for d in given]
    if len(axes) != len(widths):
        raise Raises(ValueError("window_shape must have one item for each axis"))
    counts = list(array.shape)
    for d, width in zip(axes, widths, strict=True):
        message = "window shape cannot be larger than input array shape"
        e.check(at_most(width, counts[d]), ValueError, message)
        counts[d] -= width - 1

    def source(*at: Expr) -> list[Expr]:
        position = list(at[: array.ndim])
        for d, offset in zip(axes, at[array.ndim :], strict=True):
            position[d] += offset
        return position

    return replace(array.viewed((*counts, *widths), source), is_writable=False)


@registry.primitive(normalize_axis_index)
def normalized_axis(e: Emitter, axis: Value, ndim: Value) -> int:
    return as_axis(e, axis, constant_index(e, ndim, "a rank"))
