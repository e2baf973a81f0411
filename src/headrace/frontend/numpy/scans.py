"""Running sums and products, and `accumulate` of any ufunc."""

from typing import Any

import numpy as np

from headrace.expr import ONE, ZERO, Expr, cast
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy.arrays import as_array, as_axes
from headrace.frontend.numpy.reductions import (
    ARRAY_OR_SCALAR,
    along,
    axis_of,
    combined,
    running_type,
    store_result,
)
from headrace.frontend.signals import Raises
from headrace.frontend.values import Value, memory_order
from headrace.ir import Loop, Tasklet


@registry.method(np.ufunc, "accumulate")
@registry.intrinsic
def accumulate(
    e: Emitter,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
) -> Value:
    source = as_array(e, array)
    if not source.ndim:
        raise Raises(TypeError("cannot accumulate on a scalar"))
    axes = as_axes(e, axis, source.ndim)
    if len(axes) != 1:
        raise Raises(ValueError("accumulate does not allow multiple axes"))
    (d,), type, order = axes, running_type(ufunc, source, dtype, out), memory_order(source)
    result, length = e.allocate(source.shape, type, order), source.shape[d]
    slower, faster = order[: order.index(d)], order[order.index(d) + 1 :]

    def place(outer: list[Any], k: Expr, inner: list[Any]) -> list[Expr]:
        return [k if x == d else (outer if x in slower else inner)[x] for x in range(source.ndim)]

    with e.each(source.shape, slower) as outer:
        with e.each([e.at_most(length, ONE)]), e.each(source.shape, faster) as inner:
            at = place(outer, ZERO, inner)
            e.emit(Tasklet(result.window.at(*at), cast(e.read(source, *at), type)))
        with e.each([length - 1], kind=Loop) as (k,), e.each(source.shape, faster) as inner:
            at, before = place(outer, k + 1, inner), result.window.at(*place(outer, k, inner))
            new = combined(e, ufunc, before, cast(e.read(source, *at), type))
            e.emit(Tasklet(result.window.at(*at), cast(new, type)))
    return store_result(e, result, out)


def _scan(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    if axis is None and np.ndim(a) > 1:
        return accumulate(ufunc, np.ravel(a), 0, dtype, out)
    return accumulate(ufunc, np.array(a, copy=None, ndmin=1), axis, dtype, out)


@registry.method(ARRAY_OR_SCALAR, "cumsum")
@registry.composite(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _scan(np.add, a, axis, dtype, out)


@registry.method(ARRAY_OR_SCALAR, "cumprod")
@registry.composite(np.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _scan(np.multiply, a, axis, dtype, out)


def _cumulative(ufunc: Any, x: Any, axis: Any, dtype: Any, out: Any, include_initial: Any) -> Any:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("For arrays which have more than one dimension axis is required.")
    if not include_initial:
        return _scan(ufunc, x, axis, dtype, out)
    axis = axis_of(0 if axis is None else axis, max(np.ndim(x), 1))
    if out is None:
        running = _scan(ufunc, x, axis, dtype, None)
        shape = running.shape
        out = np.empty((*shape[:axis], shape[axis] + 1, *shape[axis + 1 :]), running.dtype)
        out[along(axis, slice(1, None))] = running
    else:
        _scan(ufunc, x, axis, dtype, out[along(axis, slice(1, None))])
    out[along(axis, 0)] = ufunc.identity
    return out


@registry.composite(np.cumulative_sum)
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    return _cumulative(np.add, x, axis, dtype, out, include_initial)


@registry.composite(np.cumulative_prod)
def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    return _cumulative(np.multiply, x, axis, dtype, out, include_initial)
