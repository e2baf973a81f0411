"""`matmul` and its kin: products of the last axes, broadcast over the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.expr import ONE, ZERO, Const, Expr, Type, equal
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy.arrays import (
    as_array,
    as_axis,
    broadcast_shapes,
    broadcast_to,
    scalar_or_array,
)
from headrace.frontend.numpy.reductions import store_result
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value, element_type, memory_order
from headrace.library import MatMul


def matrix_product(e: Emitter, left: Array, right: Array, type: Type) -> Array:
    """`left @ right`, for operands that each have at least one axis."""
    has_rows, has_columns = left.ndim > 1, right.ndim > 1
    left, right = as_array(e, left, type), as_array(e, right, type)
    left = left if has_rows else _with_axis(left, 0)
    right = right if has_columns else _with_axis(right, 1)
    (m, k), (depth, n) = left.shape[-2:], right.shape[-2:]
    check_aligned(e, k, depth)
    k = depth if isinstance(depth, Const) else k
    batch = broadcast_shapes(e, left.shape[:-2], right.shape[:-2])
    left, right = (
        broadcast_to(e, x.viewed((*x.shape[:-2], *core), lambda *at: at), (*batch, *core), False)
        for x, core in ((left, (m, k)), (right, (k, n)))
    )
    shape = (*batch, *[m] * has_rows, *[n] * has_columns)
    stacks = (x.transposed(range(len(batch))) for x in (left, right))
    result = e.allocate(shape, type, (*memory_order(*stacks), *range(len(batch), len(shape))))
    matrices = result if has_rows else _with_axis(result, len(batch))
    matrices = matrices if has_columns else _with_axis(matrices, len(batch) + 1)
    e.emit(MatMul((left.window, right.window, Const(1, type)), (matrices.window,)))
    return result


def check_aligned(e: Emitter, left: Expr, right: Expr) -> None:
    message = "the operands of a product are not aligned: size {} is different from {}"
    e.check(equal(left, right), ValueError, message, left, right)


def _with_axis(array: Array, axis: int) -> Array:
    shape = (*array.shape[:axis], ONE, *array.shape[axis:])
    return array.viewed(shape, lambda *at: (*at[:axis], *at[axis + 1 :]))


def _without_axis(array: Array, axis: int) -> Array:
    shape = (*array.shape[:axis], *array.shape[axis + 1 :])
    return array.viewed(shape, lambda *at: (*at[:axis], ZERO, *at[axis:]))


def conjugated(e: Emitter, array: Array) -> Array:
    return as_array(e, e.call(np.conjugate, array)) if array.type.kind == "c" else array


def _operands(
    e: Emitter, name: str, given: Sequence[Value], ranks: Sequence[int], out: Value, dtype: Value
) -> tuple[Array, Array, Type]:
    arrays = [as_array(e, x) for x in given]
    if out is not None and not isinstance(out, Array):
        raise Raises(TypeError("return arrays must be of ArrayType"))
    wanted = None if dtype is None else element_type(dtype).dtype
    try:
        dtypes = (arrays[0].dtype, arrays[1].dtype, None if out is None else out.dtype)
        resolved = np.matmul.resolve_dtypes(dtypes, signature=(None, None, wanted))
    except TypeError as error:
        raise Raises(error) from None
    for k, (array, rank) in enumerate(zip(arrays, ranks, strict=True)):
        if array.ndim < rank:
            raise Raises(ValueError(f"{name}: Input operand {k} does not have enough dimensions"))
    return arrays[0], arrays[1], element_type(resolved[-1])


def _output(e: Emitter, out: Value) -> Value:
    return e.definite(out[0] if isinstance(out, tuple) and len(out) == 1 else out)


def _deliver(e: Emitter, result: Array, core_rank: int, out: Value) -> Value:
    """The result, in `out` if that is given, to which only its leading axes broadcast."""
    if out is None:
        return scalar_or_array(e, result)
    message = "the output of a product has the wrong shape"
    if out.ndim < result.ndim:
        raise Raises(ValueError(message))
    for d in range(-core_rank, 0):
        e.check(equal(out.shape[d], result.shape[d]), ValueError, message)
    return store_result(e, broadcast_to(e, result, out.shape), out)


@registry.primitive(np.matmul)
def matmul(e: Emitter, x1: Value, x2: Value, /, out: Value = None, *, dtype: Value = None) -> Value:
    out = _output(e, out)
    left, right, type = _operands(e, "matmul", (x1, x2), (1, 1), out, dtype)
    core_rank = (left.ndim > 1) + (right.ndim > 1)
    return _deliver(e, matrix_product(e, left, right, type), core_rank, out)


@registry.primitive(np.vecdot)
def vecdot(
    e: Emitter, x1: Value, x2: Value, /, out: Value = None, *, dtype: Value = None, axis: Value = -1
) -> Value:
    out = _output(e, out)
    left, right, type = _operands(e, "vecdot", (x1, x2), (1, 1), out, dtype)
    left, right = (
        x.transposed(sorted(range(x.ndim), key=as_axis(e, axis, x.ndim).__eq__))
        for x in (conjugated(e, left), right)
    )
    result = matrix_product(e, _with_axis(left, left.ndim - 1), _with_axis(right, right.ndim), type)
    for _ in range(2):
        result = _without_axis(result, result.ndim - 1)
    return _deliver(e, result, 0, out)


@registry.primitive(*([np.matvec] if hasattr(np, "matvec") else []))  # Since NumPy 2.2.
def matvec(e: Emitter, x1: Value, x2: Value, /, out: Value = None, *, dtype: Value = None) -> Value:
    out = _output(e, out)
    matrix, vector, type = _operands(e, "matvec", (x1, x2), (2, 1), out, dtype)
    result = matrix_product(e, matrix, _with_axis(vector, vector.ndim), type)
    return _deliver(e, _without_axis(result, result.ndim - 1), 1, out)


@registry.primitive(*([np.vecmat] if hasattr(np, "vecmat") else []))
def vecmat(e: Emitter, x1: Value, x2: Value, /, out: Value = None, *, dtype: Value = None) -> Value:
    out = _output(e, out)
    vector, matrix, type = _operands(e, "vecmat", (x1, x2), (1, 2), out, dtype)
    result = matrix_product(e, _with_axis(conjugated(e, vector), vector.ndim - 1), matrix, type)
    return _deliver(e, _without_axis(result, result.ndim - 2), 1, out)


@registry.composite(np.linalg.matmul)
def linalg_matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(x1, x2)


@registry.composite(np.linalg.vecdot)
def linalg_vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return np.vecdot(x1, x2, axis=axis)  # type: ignore[call-overload]
