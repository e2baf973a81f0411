"""NumPy's shuffles, and its choices from an array."""

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from headrace.frontend import registry
from headrace.frontend.random.draws import below, draw, draw_in_python, require
from headrace.frontend.random.integers import integers

_TOLERANCE = 2.0**-26  # Of a sum of probabilities: the root of the precision.


def shuffle_items(rng: Any, x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = below(rng, i + 1)
        x[i], x[j] = x[j], x[i]


@registry.method(Generator, "shuffle")
def shuffle(rng: Any, x: Any, axis: Any = 0) -> None:
    if isinstance(x, np.ndarray) and x.ndim > 1:
        rows = np.swapaxes(x, 0, axis)
        rows[:] = rows[permutation(rng, len(rows))]
    else:
        if not isinstance(x, np.ndarray) and axis != 0:
            raise NotImplementedError("Axis argument is only supported on ndarray objects")
        if len(x) >= 0 and isinstance(x, np.ndarray):
            np.lib.array_utils.normalize_axis_index(axis, 1)
        shuffle_items(rng, x)


@registry.method(RandomState, "shuffle")
def legacy_shuffle(rng: Any, x: Any) -> None:
    shuffle(rng, x)


@registry.method(Generator, "permutation")
def permutation(rng: Any, x: Any, axis: Any = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        order = np.arange(int(x))
        shuffle_items(rng, order)
        return order
    items = np.array(x)
    if items.ndim == 0:
        raise np.exceptions.AxisError("x must be an integer or have a dimension")
    shuffle(rng, items, axis)
    return items


@registry.method(RandomState, "permutation")
def legacy_permutation(rng: Any, x: Any) -> Any:
    return permutation(rng, x)


@registry.method(RandomState, "choice")
def legacy_choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if np.ndim(a) > 1:
        raise ValueError("a must be 1-dimensional")
    return choice(rng, a, size, replace, p)


@registry.method(Generator, "choice")
def choice(
    rng: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
) -> Any:
    items = np.asarray(a)
    if items.ndim == 0 and items.dtype.kind not in "iub":
        raise ValueError("a must be a sequence or an integer")
    count = items.shape[axis] if items.ndim else int(items)
    is_idle = size is not None and np.prod(size) == 0
    require(count > 0 or is_idle, "a cannot be empty unless no samples are taken")
    if not replace:
        chosen = _without_replacement(rng, count, size, p, shuffle)
    elif p is None:
        chosen = integers(rng, 0, count, size, int)
    else:
        chosen = _by_weight(rng, count, size, p)
    if items.ndim == 0:
        return int(chosen) if size is None else chosen
    return (
        np.take(items, chosen, axis) if size is None else np.asarray(np.take(items, chosen, axis))
    )


def _by_weight(rng: Any, count: Any, size: Any, p: Any) -> Any:
    weights = np.asarray(p, np.float64)
    if weights.ndim != 1:
        raise ValueError("p must be 1-dimensional")
    require(len(weights) == count, "a and p must have same size")
    require(count > 0, "probabilities do not sum to 1")
    sums, total, are_valid = np.empty(count), np.float64(0), True
    for k in range(count):
        sums[k] = total = total + weights[k]
        are_valid = are_valid and bool(weights[k] >= 0)
    require(are_valid, "probabilities are negative or NaN")
    is_coarse = isinstance(p, np.ndarray) and p.dtype in (np.float16, np.float32)
    tolerance = float(np.sqrt(np.finfo(p.dtype).eps)) if is_coarse else _TOLERANCE
    require(abs(total - 1) <= tolerance, "probabilities do not sum to 1")
    found = np.searchsorted(sums / total, draw(rng, "standard_uniform", size), side="right")
    return int(found) if size is None else np.asarray(found)


def _without_replacement(rng: Any, count: Any, size: Any, p: Any, shuffle: Any) -> Any:
    shape = () if size is None else size
    if isinstance(rng, Generator):  # NumPy is free to change how it does this.
        chosen = draw_in_python(rng, "choice", shape, int, count, size, False, p, shuffle=shuffle)
    elif p is not None:
        chosen = draw_in_python(rng, "choice", shape, int, count, size, False, p)
    else:
        wanted = np.empty(shape, np.int64).size
        require(wanted <= count, "Cannot take a larger sample than population when 'replace=False'")
        chosen = permutation(rng, count)[:wanted].reshape(shape)
    return int(chosen) if size is None else chosen
