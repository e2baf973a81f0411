"""Where the extremes are, and how far apart."""

from typing import Any

import numpy as np

from headrace.expr import INT64, ZERO, Const, Expr, any_of, apply, cast, less, where
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy.arrays import as_array, as_axis, broadcast_to
from headrace.frontend.numpy.reductions import ARRAY_OR_SCALAR, reduce, store_result
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Value, memory_order


@registry.intrinsic
def _first_extreme(
    e: Emitter, ufunc: np.ufunc, a: Value, axis: Value, out: Value, keepdims: Value
) -> Value:
    """The extreme and then the least position that holds it: both are parallel, and vectorize."""
    array = as_array(e, a)
    axes = tuple(range(array.ndim))
    if axis is not None:
        axes = (as_axis(e, axis, max(array.ndim, 1)),)[: array.ndim]
    if isinstance(out, Array) and not np.can_cast(out.dtype, np.intp):
        raise Raises(TypeError(f"positions cannot be stored in an array of {out.dtype}"))
    for d in axes:
        message = f"attempt to get arg{ufunc.__name__[:3]} of an empty sequence"
        e.check(less(0, array.shape[d]), ValueError, message)
    array.buffer.is_named = True
    extremes = as_array(e, reduce(e, ufunc, array, axes, keepdims=True))
    best = broadcast_to(e, extremes, array.shape)

    def candidate(*at: Expr) -> Expr:
        x, position = e.read(array, *at), ZERO
        for d in axes:
            position = position * array.shape[d] + at[d]
        wins = [apply("equal", x, e.read(best, *at))] + [apply("isnan", x)] * x.type.is_inexact
        return where(any_of(wins), cast(position, INT64), Const(INT64.limits[1], INT64))

    candidates = e.tabulate(array.shape, candidate, memory_order(array))
    return store_result(e, reduce(e, np.minimum, candidates, axes, keepdims=keepdims), out)


@registry.method(ARRAY_OR_SCALAR, "argmax")
@registry.composite(np.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _first_extreme(np.maximum, a, axis, out, keepdims)


@registry.method(ARRAY_OR_SCALAR, "argmin")
@registry.composite(np.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return _first_extreme(np.minimum, a, axis, out, keepdims)


@registry.composite(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.subtract(np.max(a, axis, None, keepdims), np.min(a, axis, None, keepdims), out=out)
