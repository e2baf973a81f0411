"""`dot`, `tensordot` and the other products of vectors and tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.expr import equal
from headrace.frontend import iteration, registry
from headrace.frontend.builder import Builder
from headrace.frontend.numbers import constant_index
from headrace.frontend.numpy.arrays import as_array, is_sequence, scalar_or_array
from headrace.frontend.numpy.einsum import Factor, contract
from headrace.frontend.numpy.matmul import conjugated, matrix_product
from headrace.frontend.numpy.reductions import store_result
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value, element_type


def _sum_over(b: Builder, left: Array, right: Array, pairs: Sequence[tuple[int, int]]) -> Array:
    """Contracts pairs of axes. The other axes of `left` come first, and then those of `right`."""
    type = element_type(np.result_type(left.dtype, right.dtype))
    if len(pairs) == 1 and max(left.ndim, right.ndim) <= 2:
        left = left if pairs[0][0] == left.ndim - 1 else left.transposed((1, 0))
        return matrix_product(b, left, right.transposed((1, 0)) if pairs[0][1] else right, type)
    first, second = list(range(left.ndim)), [left.ndim + d for d in range(right.ndim)]
    for i, j in pairs:
        message, extents = "shapes not aligned: {} != {}", (left.shape[i], right.shape[j])
        b.check(equal(*extents), ValueError, message, *extents)
        second[j] = i
    output = [x for x in first + second if (x in first) != (x in second)]
    return contract(b, [Factor(left, first), Factor(right, second)], output, type)


@registry.intrinsic
def _dot(b: Builder, left: Array, right: Array, axis: int) -> Value:
    """Contracts the last axis of `left` with `axis` of `right`."""
    if not (left.ndim and right.ndim):
        return b.call(np.multiply, left, right)
    return scalar_or_array(b, _sum_over(b, left, right, [(left.ndim - 1, axis)]))


@registry.method(np.ndarray, "dot")
@registry.composite(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    b = np.asarray(b)
    result = _dot(np.asarray(a), b, max(b.ndim - 2, 0))
    if out is None:
        return result
    if out.dtype != result.dtype or not out.flags.c_contiguous:
        raise ValueError("output array is not acceptable (it must be a C array of the right dtype)")
    store_result(result, out)
    return out if out.ndim else result


@registry.composite(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    b = np.asarray(b)
    return _dot(np.asarray(a), b, b.ndim - 1)


@registry.primitive(np.vdot)
def vdot(b: Builder, x: Value, y: Value, /) -> Value:
    left, right = as_array(b, x), as_array(b, y)
    if b.strict or left.ndim != right.ndim or not all(map(b.are_equal, left.shape, right.shape)):
        left, right = b.call(np.ravel, left), b.call(np.ravel, right)
    pairs = [(d, d) for d in range(left.ndim)]
    return scalar_or_array(b, _sum_over(b, conjugated(b, left), right, pairs))


@registry.intrinsic
def _tensordot(b: Builder, left: Array, right: Array, axes: Value) -> Array:
    if is_sequence(axes):
        sides = [
            [
                constant_index(b, d, "an axis")
                for d in (iteration.unpack(b, x) if is_sequence(x) else [x])
            ]
            for x in iteration.unpack(b, axes)
        ]
    else:
        count = constant_index(b, axes, "the number of axes")
        sides = [list(range(-count, 0)), list(range(count))]
    if len(sides) != 2 or len(sides[0]) != len(sides[1]):
        raise Raises(ValueError("shape-mismatch for sum"))
    for side, array in zip(sides, (left, right), strict=True):
        if not all(-array.ndim <= d < array.ndim for d in side):
            raise Raises(IndexError("tuple index out of range"))
        side[:] = (d % array.ndim for d in side)
        if len(set(side)) < len(side):
            raise Raises(ValueError("duplicate axes are not allowed in tensordot"))
    return _sum_over(b, left, right, list(zip(*sides, strict=True)))


@registry.composite(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    return _tensordot(np.asarray(a), np.asarray(b), axes)
