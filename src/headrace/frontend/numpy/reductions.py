"""Reductions by a ufunc: `sum`, `max` and their kin."""

from typing import Any

import numpy as np

from headrace.expr import BOOL, ONE, OPS, Const, Expr, cast, equal, identity, less, where
from headrace.frontend import registry
from headrace.frontend.builder import Builder
from headrace.frontend.exports import call_python
from headrace.frontend.numbers import constant_flag, convert
from headrace.frontend.numpy.arrays import as_array, as_axes, broadcast_to, scalar_or_array
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, element_type, memory_order, number
from headrace.library import Reduce
from headrace.runtime.hosted import reduce_in_numpy

_BOTH = (np.ndarray, np.generic)


@registry.method(np.ufunc, "reduce")
@registry.intrinsic
def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
    keepdims: Value = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    source = as_array(b, array)
    axes = as_axes(b, None if not source.ndim and axis in (0, -1) else axis, source.ndim)
    if dtype is None and out is not None:
        dtype = out.dtype
    try:
        type = element_type(ufunc.reduce(np.ones(1, source.dtype), dtype=dtype).dtype)
    except (TypeError, ValueError) as error:
        raise Raises(error) from None
    op = OPS.get(ufunc.__name__)
    if op is None or (neutral := identity(op, type)) is None:
        raise Unsupported(f"np.{ufunc.__name__}.reduce is not supported", "Write it as a loop.")
    if ufunc.identity is None and initial is None:
        name = ufunc.__name__
        if where is not True:
            raise Raises(ValueError(f"reduction operation '{name}' needs 'initial' with 'where'"))
        for d in axes:
            message = f"zero-size array to reduction operation {name} which has no identity"
            b.check(less(0, source.shape[d]), ValueError, message)
    start = Const(neutral, type) if initial is None else convert(b, initial, type)
    kept = [d for d in range(source.ndim) if d not in axes]
    order = memory_order(source)
    result = b.allocate(
        [source.shape[d] for d in kept], type, [kept.index(d) for d in order if d in kept]
    )
    if b.strict and type.is_inexact and op.name in ("add", "multiply"):
        options = {"axis": axes, "out": result, "initial": number(start), "where": where}
        call_python(b, reduce_in_numpy, op.name, source, writes=[result], **options)
    else:
        terms = _terms(b, source, where, Const(neutral, type))
        b.emit(Reduce((terms.window, start), (result.window,), op, tuple(sorted(axes)), order))
    if constant_flag(b, keepdims, "keepdims"):
        shape = [ONE if d in axes else n for d, n in enumerate(source.shape)]
        result = result.viewed(shape, lambda *at: [at[d] for d in kept])
    return scalar_or_array(b, result) if out is None else store_result(b, result, out)


def _terms(b: Builder, source: Array, mask: Value, neutral: Expr) -> Array:
    if mask is True and source.type is neutral.type:
        return source
    chosen = broadcast_to(b, as_array(b, mask, BOOL), source.shape)

    def term(*at: Expr) -> Expr:
        return where(b.read(chosen, *at), cast(b.read(source, *at), neutral.type), neutral)

    return b.tabulate(source.shape, term, memory_order(source))


@registry.intrinsic
def store_result(b: Builder, result: Value, out: Value) -> Value:
    """`result`, or if `out` is given, that array, which must have its shape, holding it."""
    if out is None:
        return result
    array, message = as_array(b, result), "the output has the wrong shape"
    b.check(equal(out.ndim, array.ndim), ValueError, message)
    for given, wanted in zip(out.shape, array.shape, strict=True):
        b.check(equal(given, wanted), ValueError, message)
    b.store(out, lambda *at: cast(b.read(array, *at), out.type))
    return out


@registry.method(_BOTH, "sum")
@registry.composite(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


@registry.method(_BOTH, "prod")
@registry.composite(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.multiply, a, axis, dtype, out, keepdims, initial, where)


@registry.method(_BOTH, "max")
@registry.composite(np.max, np.amax)
def max(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.maximum, a, axis, None, out, keepdims, initial, where)


@registry.method(_BOTH, "min")
@registry.composite(np.min, np.amin)
def min(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    return reduce(np.minimum, a, axis, None, out, keepdims, initial, where)


@registry.method(_BOTH, "any")
@registry.composite(np.any)
def any(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return reduce(np.logical_or, a, axis, bool, out, keepdims, None, where)


@registry.method(_BOTH, "all")
@registry.composite(np.all)
def all(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return reduce(np.logical_and, a, axis, bool, out, keepdims, None, where)
