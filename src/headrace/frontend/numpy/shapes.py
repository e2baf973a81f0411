"""Changes of shape."""

from typing import Any

import numpy as np

from headrace.expr import ZERO, Expr, less, maximum, remainder, where
from headrace.frontend import registry
from headrace.frontend.builder import Builder
from headrace.frontend.numbers import as_index
from headrace.frontend.numpy.arrays import as_array, as_axes, as_axis
from headrace.frontend.values import Array, Value, memory_order


@registry.attribute((np.ndarray, np.generic), "T")
@registry.primitive(np.transpose)
def transpose(b: Builder, a: Value, axes: Value = None) -> Array:
    array = as_array(b, a)
    return array.transposed(
        range(array.ndim)[::-1] if axes is None else as_axes(b, axes, array.ndim)
    )


@registry.primitive(np.roll)
def roll(b: Builder, a: Value, shift: Value, axis: Value) -> Array:
    array = as_array(b, a)
    d = as_axis(b, axis, array.ndim)
    n = array.shape[d]
    cut = b.bounded(remainder(as_index(b, shift), maximum(n, 1)), ZERO, n, "shift")

    def element(*at: Expr) -> Expr:
        return array.window.at(
            *at[:d], where(less(at[d], cut), at[d] - cut + n, at[d] - cut), *at[d + 1 :]
        )

    return b.tabulate(array.shape, element, memory_order(array))


@registry.composite(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    before = (slice(None),) * (axis % a.ndim)
    return a[(*before, slice(1, None))] - a[(*before, slice(None, -1))]
