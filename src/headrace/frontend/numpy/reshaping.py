"""The same elements in another shape: a view exactly when NumPy makes one."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from headrace.expr import (
    FLOAT64,
    ONE,
    ZERO,
    Const,
    Expr,
    all_of,
    any_of,
    apply,
    at_most,
    cast,
    equal,
    floor_divide,
    less,
    product,
    remainder,
    where,
)
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.layouts import is_dense
from headrace.frontend.numbers import constant_flag
from headrace.frontend.numpy import arrays
from headrace.frontend.numpy.arrays import as_array, as_extents, as_order, spell_shapes
from headrace.frontend.numpy.creation import is_contiguous
from headrace.frontend.numpy.shapes import like_given
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Shape, Value, number
from headrace.ir import Window, dense_strides

_BOTH = (np.ndarray, np.generic)


def unravel(flat: Expr, shape: Sequence[Expr]) -> list[Expr]:
    """The position of element number `flat`, which must be in range, counted in C order."""
    position = []
    for extent in reversed(shape[1:]):
        position.append(remainder(flat, extent))
        flat = floor_divide(flat, extent)
    return [flat, *reversed(position)] if shape else []


def _inner_sizes(shape: Shape) -> Shape:
    """For each axis, how many elements one step along it passes in C order."""
    return dense_strides(shape, range(len(shape)))


def _quotient(e: Emitter, size: Expr, factors: Sequence[Expr]) -> Expr:
    """`size` over the product of `factors`, as a polynomial as far as they cancel."""
    left = ONE
    for factor in factors:
        exact = _cancelled(size, factor)
        if exact is None:
            exact = _cancelled(e.oracle.normal(size), e.oracle.normal(factor))
        size, left = (size, left * factor) if exact is None else (exact, left)
    if left is ONE:
        return size
    return e.bounded(floor_divide(size, e.at_least(left, ONE)), ZERO, None, "n")


def _cancelled(x: Expr, divisor: Expr) -> Expr | None:
    """`x / divisor` if that is a polynomial, by long division."""

    def leading(y: Expr) -> tuple[tuple[Expr, ...], int]:
        return max(y.terms.items(), key=lambda term: (len(term[0]), [*map(repr, term[0])]))

    if divisor is ZERO:
        return None
    quotient, (atoms, scale) = ZERO, leading(divisor)
    while x is not ZERO:
        monomial, coefficient = leading(x)
        if coefficient % scale or Counter(atoms) - Counter(monomial):
            return None
        term = product((Counter(monomial) - Counter(atoms)).elements()) * (coefficient // scale)
        quotient, x = quotient + term, x - term * divisor
    return quotient


@registry.intrinsic
def _new_shape(e: Emitter, a: Value, shape: Value) -> Value:
    """`shape`, checked, with the extent that is negative worked out."""
    array, given = as_array(e, a), as_extents(e, shape)
    message = f"cannot reshape array of size {{}} into shape {spell_shapes(given)}"
    extents = [e.let(x, "n") if x.may_overflow else x for x in given]
    unknown = sum((e.pick(less(x, 0), ONE, ZERO) for x in extents), ZERO)
    e.check(at_most(unknown, 1), ValueError, "can only specify one unknown dimension")
    if unknown is not ZERO:
        known = [e.pick(less(x, 0), ONE, x) for x in extents]
        is_determined = any_of([equal(unknown, 0), all_of(less(0, x) for x in known)])
        e.check(is_determined, ValueError, message, array.size, *given)
        missing = _quotient(e, array.size, known)
        extents = [e.pick(less(x, 0), missing, x) for x in extents]
    e.check(equal(product(extents), array.size), ValueError, message, array.size, *given)
    if product(extents) is not array.size:  # It could have wrapped around.
        estimate = functools.reduce(
            functools.partial(apply, "multiply"), (cast(x, FLOAT64) for x in (ONE, *extents))
        )
        fits = apply("less", estimate, Const(2.0**63, FLOAT64))
        e.check(fits, ValueError, message, array.size, *given)
    return tuple(map(number, extents))


def _groups(e: Emitter, old: Shape, new: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """Runs of old and of new axes that hold the same elements, without those of length one."""
    before, after = (
        [d for d, n in enumerate(shape) if e.oracle.normal(n) is not ONE] for shape in (old, new)
    )
    while before or after:
        cuts = (
            (i, j)
            for i in range(1, len(before))
            for j in range(1, len(after))
            if e.are_equal(product(old[d] for d in before[:i]), product(new[d] for d in after[:j]))
        )
        i, j = next(cuts, (len(before), len(after)))
        yield before[:i], after[:j]
        before, after = before[i:], after[j:]


def _as_window(e: Emitter, array: Array, shape: Shape) -> Window | None:
    """The new shape as a window on the same container, which keeps its elements fusable."""
    steps = array.window.steps
    still = (ZERO,) * len(array.window.first.operands)
    new_steps = [still] * len(shape)
    for old, new in _groups(e, array.shape, shape):
        for outer, inner in pairwise(old if new else ()):
            if steps[outer] != tuple(move * array.shape[inner] for move in steps[inner]):
                return None
        step = steps[old[-1]] if old else still
        for d in reversed(new):
            new_steps[d], step = step, tuple(move * shape[d] for move in step)
    return Window(array.window.first, tuple(new_steps), shape)


def _can_view(array: Array, shape: Shape) -> Expr:
    """Whether the new shape has a boundary between axes wherever the elements skip in memory."""
    conditions, expected = [], ZERO
    axes = zip(array.shape, array.strides, _inner_sizes(array.shape), strict=True)
    for extent, stride, inner in reversed(list(axes)):
        is_boundary = any_of(equal(inner, size) for size in (ONE, *_inner_sizes(shape)[:-1]))
        conditions.append(any_of([is_boundary, equal(stride, expected), equal(extent, 1)]))
        expected = where(equal(extent, 1), expected, stride * extent)
    return any_of([all_of(conditions), equal(array.size, 0)])


def _stride_over(e: Emitter, array: Array, count: Expr) -> Expr:
    """The distance in memory that `count` elements in C order make, given that it is regular."""
    stride = ZERO
    for own, inner in zip(array.strides, _inner_sizes(array.shape), strict=True):
        if count is not ZERO and e.oracle.settle(at_most(inner, count)) is not False:
            steps = _quotient(e, count, [inner])
            stride, count = stride + own * steps, count - steps * inner
    return stride


def reshaped(e: Emitter, array: Array, shape: Shape, may_copy: bool = True) -> Array:
    """`array` in C order as `shape`, which must have its size."""
    if (window := _as_window(e, array, shape)) is not None:
        return replace(array, window=window)
    container, axes = e.container(shape, array.type), range(array.ndim)
    if is_dense(e, array, axes):
        return e.reinterpret(array, container)
    if e.fork(_can_view(array, shape)):
        strides = tuple(_stride_over(e, array, count) for count in _inner_sizes(shape))
        return e.reinterpret(array, replace(container, given_strides=strides))
    if not may_copy:
        raise Raises(ValueError("Unable to avoid creating a copy while reshaping."))
    return e.reinterpret(arrays.copy(e, array, order=axes), container)


def _reading_order(e: Emitter, array: Array, order: Value) -> tuple[int, ...]:
    """The axes from slowest to fastest in the order in which `order` reads the elements."""
    order = order.upper() if isinstance(order, str) else order
    if order == "A":
        axes = tuple(range(array.ndim))
        is_fortran = not is_contiguous(e, array, axes) and is_contiguous(e, array, axes[::-1])
        order = "F" if is_fortran else "C"
    return as_order(order, array)


@registry.composite(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Any:
    # Two steps, because the second may be compiled once per case of what the first computes.
    return _reshape(a, _new_shape(a, shape), order, copy)


@registry.intrinsic
def _reshape(e: Emitter, a: Value, shape: Value, order: Value, copy: Value) -> Value:
    if order not in ("C", "F", "A", None):
        raise Raises(ValueError(f"order {order!r} is not permitted for reshaping"))
    array, extents = as_array(e, a), as_extents(e, shape)
    axes = _reading_order(e, array, order)
    if copy is not None and constant_flag(e, copy, "copy"):
        array = arrays.copy(e, array, order=axes)
    # Fortran's order is C's with the axes reversed, before and after.
    way = -1 if order == "F" or axes != tuple(sorted(axes)) else 1
    result = reshaped(e, array.transposed(axes), extents[::way], copy is None)
    return like_given(e, a, result.transposed(range(result.ndim)[::way]))


@registry.method(_BOTH, "reshape")
def reshape_method(a: Any, first: Any, /, *rest: Any, order: Any = "C", copy: Any = None) -> Any:
    return np.reshape(a, (first, *rest) if rest else first, order, copy=copy)


@registry.method(_BOTH, "ravel")
@registry.primitive(np.ravel)
def ravel(e: Emitter, a: Value, order: Value = "C") -> Array:
    array = as_array(e, a)
    array, axes = array.transposed(_reading_order(e, array, order)), tuple(range(array.ndim))
    if not is_contiguous(e, array, axes):
        array = arrays.copy(e, array, order=axes)
    return reshaped(e, array, (array.size,))


@registry.method(_BOTH, "flatten")
@registry.intrinsic
def flatten(e: Emitter, a: Value, order: Value = "C") -> Array:
    array = as_array(e, a)
    array = array.transposed(_reading_order(e, array, order))
    return reshaped(e, arrays.copy(e, array, order=range(array.ndim)), (array.size,))
