"""Indexing of arrays. Integers and slices make views; arrays and masks gather and scatter."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from headrace.expr import (
    BOOL,
    INDEX,
    INT64,
    ONE,
    ZERO,
    Expr,
    all_of,
    any_of,
    apply,
    at_most,
    cast,
    equal,
    floor_divide,
    less,
    maximum,
    minimum,
    negate,
    where,
)
from headrace.frontend.emitter import Emitter
from headrace.frontend.layouts import same
from headrace.frontend.numbers import as_index, convert
from headrace.frontend.numpy.arrays import as_array, broadcast, broadcast_to, copy, is_sequence
from headrace.frontend.numpy.masks import positions_in, uncompressed
from headrace.frontend.signals import Raises
from headrace.frontend.values import (
    Array,
    Shape,
    Value,
    is_number,
    kind_of,
    memory_order,
    options_of,
)
from headrace.ir import Loop, Tasklet

_OUT_OF_BOUNDS = "index {{}} is out of bounds for axis {} with size {{}}"


def checked_index(e: Emitter, i: Expr, extent: Expr, message: str) -> Expr:
    """`i` counted from the start, which is then known to be in range."""
    place = e.pick(at_most(0, i), i, i + extent)
    if place is not i and place is not i + extent:
        if e.oracle.holds(at_most(-extent, i)) and e.oracle.holds(less(i, extent)):
            return place  # Not named, so that a loop can be split where it wraps.
        place = e.let(place, "index")
    if not (e.oracle.holds(at_most(0, place)) and e.oracle.holds(less(place, extent))):
        e.check(apply("in_range", place, extent), IndexError, message, i, extent)
    return place


def slice_range(e: Emitter, key: slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """The start, step and length of a slice."""
    parts = (x if is_number(x) else e.definite(x) for x in (key.start, key.stop, key.step))
    start, stop, step = (None if x is None else as_index(e, x) for x in parts)
    step = ONE if step is None else step
    e.check(negate(equal(step, 0)), ValueError, "slice step cannot be zero")
    rises = e.fork(less(0, step))
    low, high = (ZERO, extent) if rises else (-ONE, extent - 1)

    def clamp(x: Expr | None, default: Expr) -> Expr:
        if x is None:
            return default
        from_start = e.oracle.settle(at_most(0, x))
        if from_start is None:
            place = where(at_most(0, x), minimum(x, high), maximum(x + extent, low))
        else:
            place = e.at_most(x, high) if from_start else e.at_least(x + extent, low)
        return place if place in (x, x + extent, low, high) else e.bounded(place, low, high, "end")

    start, stop = clamp(start, low if rises else high), clamp(stop, high if rises else low)
    span, stride = (stop - start, step) if rises else (start - stop, -step)
    length = floor_divide(span - 1, stride) + 1
    if (clamped := e.at_least(length, ZERO)) not in (length, ZERO):
        clamped = e.bounded(clamped, ZERO, extent, "n")
    # A step may become the stride of a container, where nothing would check it.
    return start, e.let(step, "step") if step.may_overflow else step, clamped


@dataclass(frozen=True)
class Selection:
    """What a key with arrays picks: of `view`, the axes `axes` at the positions in `indices`."""

    view: Array
    axes: tuple[int, ...]
    indices: tuple[Array, ...]  # Broadcast together, and checked.
    first: int  # Where their axes stand in the result.

    @property
    def shape(self) -> Shape:
        rest = [n for axis, n in enumerate(self.view.shape) if axis not in self.axes]
        return (*rest[: self.first], *self.indices[0].shape, *rest[self.first :])

    @property
    def order(self) -> list[int]:
        """NumPy's layout for the result: the axes of the indices are the slowest."""
        rank, rest = self.indices[0].ndim, [d for d in range(self.view.ndim) if d not in self.axes]
        is_pointwise = all(self.view.shape[d] is ONE for d in rest)
        picked = memory_order(*self.indices) if is_pointwise else range(rank)
        kept = (rest.index(d) for d in memory_order(self.view) if d in rest)
        return [self.first + d for d in picked] + [d + rank * (d >= self.first) for d in kept]

    def source(self, e: Emitter, *at: Expr) -> list[Expr]:
        """The position in `view` for a position in the result."""
        end = self.first + self.indices[0].ndim
        position = [*at[: self.first], *at[end:]]
        for axis, indices in zip(self.axes, self.indices, strict=True):
            given = cast(e.read(indices, *at[self.first : end]), INDEX)
            position.insert(axis, apply("wrap_index", given, self.view.shape[axis]))
        return position


def _parts(e: Emitter, array: Array, key: Value) -> list[Value]:
    """One part per axis, with None for new axes and an Ellipsis where one was."""
    key = key if is_number(key) else e.definite(key)
    if array.buffer.is_local_scalar and not array.ndim and key in (0, slice(None)):
        key = ()
    parts = [_part(e, part) for part in (key if isinstance(key, tuple) else (key,))]
    if sum(part is ... for part in parts) > 1:
        raise Raises(IndexError("an index can only have a single ellipsis ('...')"))
    used = sum(x.ndim if _is_mask(x) else x is not None and x is not ... for x in parts)
    if used > array.ndim:
        message = f"array is {array.ndim}-dimensional, but {used} were indexed"
        raise Raises(IndexError(f"too many indices for array: {message}"))
    gap = next((k for k, part in enumerate(parts) if part is ...), len(parts))
    return [*parts[:gap], *[slice(None)] * (array.ndim - used), *parts[gap:]]


def _part(e: Emitter, part: Value) -> Value:
    may_be_flag = any(kind_of(option) in (bool, np.bool_) for option in options_of(part))
    part = part if is_number(part) and not may_be_flag else e.definite(part)
    if part is None or part is ... or isinstance(part, slice):
        return part
    if is_sequence(part):
        part = as_array(e, part)
        part = copy(e, part, INT64) if part.size is ZERO else part
    if kind_of(part) in (bool, np.bool_):
        return as_array(e, part)
    if not isinstance(part, Array):
        return as_index(e, part, IndexError)
    if part.type.is_inexact:
        raise Raises(IndexError("arrays used as indices must be of integer (or boolean) type"))
    return part


def _is_mask(part: Value) -> bool:
    return isinstance(part, Array) and part.type is BOOL


def _apply_basic(
    e: Emitter, array: Array, parts: Sequence[Value]
) -> tuple[Array, dict[int, Array]]:
    """The view that integers and slices make, and the array that indexes each of its other axes."""
    shape: list[Expr] = []
    sources: list[tuple[Expr, Expr, int | None]] = []
    picked: dict[int, Array] = {}
    for part in parts:
        axis = len(sources)
        if part is None:
            shape.append(ONE)
        elif isinstance(part, Expr):
            place = checked_index(e, part, array.shape[axis], _OUT_OF_BOUNDS.format(axis))
            sources.append((place, ZERO, None))
        elif isinstance(part, slice):
            start, step, length = slice_range(e, part, array.shape[axis])
            sources.append((start, step, len(shape)))
            shape.append(length)
        elif _is_mask(part) and not part.ndim:  # It chooses from a new axis of length one.
            picked[len(shape)] = part.viewed((ONE,), lambda _: ())
            shape.append(ONE)
        elif isinstance(part, Array):
            picked[len(shape)] = part
            for d in range(part.ndim if _is_mask(part) else 1):
                if _is_mask(part):
                    _check_mask(e, part.shape[d], array.shape[axis + d], axis + d)
                sources.append((ZERO, ONE, len(shape)))
                shape.append(array.shape[axis + d])

    def source(*at: Expr) -> list[Expr]:
        return [start if k is None else start + step * at[k] for start, step, k in sources]

    return array.viewed(shape, source), picked


def _check_mask(e: Emitter, given: Expr, extent: Expr, axis: int) -> None:
    message = (
        f"boolean index did not match indexed array along axis {axis}; size of axis is {{}} but "
        "size of corresponding boolean axis is {}"
    )
    e.check(equal(given, extent), IndexError, message, extent, given)


def _select(e: Emitter, view: Array, picked: dict[int, Array], parts: Sequence[Value]) -> Selection:
    axes: list[int] = []
    indices: list[Array] = []
    unchecked = []
    for axis, part in picked.items():
        found = positions_in(e, part).along if _is_mask(part) else (part,)
        unchecked += [] if _is_mask(part) else [(axis, part)]
        axes += range(axis, axis + len(found))
        indices += found
    for x, y in itertools.combinations(indices, 2):
        for m, n in zip(reversed(x.shape), reversed(y.shape), strict=False):
            fits = any_of([equal(m, n), equal(m, 1), equal(n, 1)])
            if not e.are_equal(m, n):
                e.check(fits, IndexError, "shape mismatch: indexing arrays could not be broadcast")
    spread = tuple(broadcast(e, *indices))
    for axis, part in unchecked:  # NumPy looks only at the items that survive broadcasting.
        is_used = not part.ndim or part.shape == spread[0].shape
        used = (
            part.shape
            if is_used
            else [e.pick(less(0, spread[0].size), n, ZERO) for n in part.shape]
        )
        check_indices(e, part.viewed(used, lambda *at: at), view.shape[axis], axis)
    advanced = [k for k, part in enumerate(parts) if isinstance(part, Array | Expr)]
    are_adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    return Selection(view, tuple(axes), spread, axes[0] * are_adjacent)


def check_indices(e: Emitter, indices: Array, extent: Expr, axis: int) -> None:
    """Raises IndexError unless all are in range. Read them through `wrap_index` afterwards."""
    message = _OUT_OF_BOUNDS.format(axis)
    if not e.oracle.holds(less(0, extent)):  # Even a wrapped index would be outside the array.
        e.check(any_of([less(0, extent), equal(indices.size, 0)]), IndexError, message, ZERO, ZERO)
    with e.each(indices.shape) as at:
        i = e.let(cast(e.read(indices, *at), INDEX), "index")
        e.check(all_of([at_most(-extent, i), less(i, extent)]), IndexError, message, i, extent)


def select(e: Emitter, array: Array, key: Value) -> Array | Selection:
    """The view or the selection that `array[key]` names."""
    parts = _parts(e, array, key)
    view, picked = _apply_basic(e, array, parts)
    return _select(e, view, picked, parts) if picked else view


def _gathered(e: Emitter, chosen: Selection) -> Array:
    view = chosen.view
    view.buffer.is_named = True  # A gather would repeat its formula, without vectors.
    return e.tabulate(
        chosen.shape, lambda *at: view.window.at(*chosen.source(e, *at)), chosen.order
    )


def get_item(e: Emitter, array: Array, key: Value) -> Value:
    chosen = select(e, array, key)
    if isinstance(chosen, Selection):
        chosen = _gathered(e, chosen)
    has_ellipsis = any(part is ... for part in (key if isinstance(key, tuple) else (key,)))
    return chosen if chosen.ndim or has_ellipsis else e.load(e.read(chosen))


def set_item(e: Emitter, array: Array, key: Value, value: Value) -> None:
    if not array.is_writable:
        raise Raises(ValueError("assignment destination is read-only"))
    parts = _parts(e, array, key)
    view, picked = _apply_basic(e, array, parts)
    if not picked:
        if all(isinstance(x, Expr) for x in parts) and isinstance(value, Array) and value.ndim:
            raise Raises(ValueError("setting an array element with a sequence."))
        if not same(view, value):
            e.store(view, assigned(e, value, view, view.shape, view.type.kind == "i"))
    elif len(picked) == 1 and _is_mask(*picked.values()) and is_number(value):
        ((axis, mask),) = picked.items()
        new = convert(e, value, view.type)
        chosen = slice(axis, axis + mask.ndim)
        e.store(view, lambda *at: where(e.read(mask, *at[chosen]), new, view.window.at(*at)))
    elif not _assign_in_place(e, view, picked, value):
        scatter(e, _select(e, view, picked, parts), value, lambda _, new: new)


def _assign_in_place(e: Emitter, view: Array, picked: dict[int, Array], value: Value) -> bool:
    """`a[mask] = f(x[mask])` as one pass over `a`, if it has that form."""
    mask = picked.get(0)
    if mask is None or not _is_mask(mask) or mask.ndim != view.ndim or not isinstance(value, Array):
        return False
    if (found := uncompressed(e, value)) is None or found[0] is not positions_in(e, mask):
        return False
    new, old = found[1], view.window.at
    e.store(view, lambda *at: where(e.read(mask, *at), cast(new(*at), view.type), old(*at)))
    return True


def assigned(
    e: Emitter, value: Value, target: Array, shape: Shape, checks_numpy: bool = False
) -> Callable[..., Expr]:
    """The element at each position of `shape` when `value` is assigned to part of `target`."""
    if is_number(value):
        element = convert(e, value, target.type, checks_numpy)
        return lambda *_: element
    array = as_array(e, value, target.type if is_sequence(value) else None)
    if (extra := array.ndim - len(shape)) > 0:
        for extent in array.shape[:extra]:
            e.check(equal(extent, 1), ValueError, "could not broadcast the value into the target")
        array = array.viewed(array.shape[extra:], lambda *at: (*[ZERO] * extra, *at))
    spread = broadcast_to(e, array, shape)
    return lambda *at: cast(e.read(spread, *at), target.type)


def scatter(
    e: Emitter,
    chosen: Selection,
    value: Value,
    combine: Callable[[Expr, Expr], Expr],
    like: Array | None = None,
) -> None:
    """Sets each selected element to `combine(old, new)`, in order; `new` has the type of `like`."""
    view, shared = chosen.view, e.sharers(chosen.view.buffer)
    new = e.tabulate(chosen.shape, assigned(e, value, like or view, chosen.shape))
    indices = [copy(e, x) if x.buffer in shared else x for x in chosen.indices]
    chosen = replace(chosen, indices=tuple(indices))
    e.will_write(view)
    e.unresolved_updates += like is not None
    with e.each(chosen.shape, kind=Loop) as at:
        target = view.window.at(*chosen.source(e, *at))
        e.emit(Tasklet(target, cast(combine(target, new.window.at(*at)), view.type)))
