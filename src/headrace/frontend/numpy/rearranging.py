"""The elements of one array in other places: flipped, rolled or repeated."""

from typing import Any

import numpy as np

from headrace.expr import ZERO, Expr, equal, less, maximum, remainder, where
from headrace.frontend import registry
from headrace.frontend.builder import Builder
from headrace.frontend.numbers import as_index
from headrace.frontend.numpy.arrays import as_array, as_axes, as_axis, scalar_or_array
from headrace.frontend.numpy.reshaping import ravel, reshaped
from headrace.frontend.numpy.shapes import one_or_many, swapaxes
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value, memory_order


@registry.primitive(np.flip)
def flip(b: Builder, m: Value, axis: Value = None) -> Value:
    array = as_array(b, m)
    axes = as_axes(b, axis, array.ndim)

    def source(*at: Expr) -> list[Expr]:
        return [array.shape[d] - 1 - i if d in axes else i for d, i in enumerate(at)]

    return scalar_or_array(b, array.viewed(array.shape, source))


@registry.composite(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@registry.composite(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@registry.primitive(np.rot90)
def rot90(b: Builder, m: Value, k: Value = 1, axes: Value = (0, 1)) -> Value:
    array = as_array(b, m)
    plane = as_axes(b, tuple(one_or_many(b, axes)), array.ndim)
    if len(plane) != 2:
        raise Raises(ValueError("len(axes) must be 2."))
    turns = remainder(as_index(b, k), 4)
    for _ in range(next((n for n in range(3) if b.fork(equal(turns, n))), 3)):
        array = swapaxes(b, flip(b, array, plane[1]), *plane)
    return array


@registry.primitive(np.roll)
def roll(b: Builder, a: Value, shift: Value, axis: Value = None) -> Array:
    array = as_array(b, a)
    if axis is None:
        return reshaped(b, roll(b, ravel(b, array), shift, 0), array.shape)
    shifts = [as_index(b, b.call(int, x)) for x in one_or_many(b, shift)]
    axes = [as_axis(b, x, array.ndim) for x in one_or_many(b, axis)]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise Raises(ValueError("shape mismatch: shift and axis cannot be broadcast together"))
    totals = [ZERO] * array.ndim
    for k in range(len(axes) if len(shifts) == 1 else len(shifts)):
        totals[axes[k % len(axes)]] += shifts[k % len(shifts)]
    cuts = [_cut(b, total, n) for total, n in zip(totals, array.shape, strict=True)]

    def element(*at: Expr) -> Expr:
        return array.window.at(*map(_rolled, at, cuts, array.shape))

    return b.tabulate(array.shape, element, memory_order(array))


def _cut(b: Builder, shift: Expr, extent: Expr) -> Expr:
    """Where the first element lands."""
    if shift is ZERO:
        return ZERO
    return b.bounded(remainder(shift, maximum(extent, 1)), ZERO, extent, "shift")


def _rolled(i: Expr, cut: Expr, extent: Expr) -> Expr:
    return i if cut is ZERO else where(less(i, cut), i - cut + extent, i - cut)
