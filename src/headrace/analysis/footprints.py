"""Memlet propagation: the subset and volume that a memlet covers over its loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from headrace.analysis.facts import Facts
from headrace.expr import (
    ONE,
    ZERO,
    Apply,
    Expr,
    Symbol,
    apply,
    is_op,
    maximum,
    minimum,
    product,
    value_of,
)
from headrace.ir import Axis, Container, Memlet

Subset = tuple[tuple[Expr, Expr], ...]  # A start and a stop per dimension.

_LONGEST_BOUND = 1000  # In characters. Each clamp doubles the work of bounding it.


@dataclass(frozen=True)
class Footprint:
    subset: Subset  # It may be too wide.
    volume: Expr | None  # How many elements move, repeats included; None if that depends on data.
    is_exact: bool  # Otherwise the volume is an upper bound.


def propagate(memlet: Memlet, container: Container) -> Footprint:
    """The footprint over all of the memlet's axes, taken to be not empty."""
    subset = []
    indices = memlet.indices or (None,) * len(container.shape)
    for index, extent in zip(indices, container.shape, strict=True):
        low, high = (None, None) if index is None else index_range(index, memlet.axes)
        subset.append((ZERO if low is None else low, extent if high is None else high + 1))
    if memlet.indices is None:
        return Footprint(tuple(subset), None, False)
    counts, is_exact = [ONE], not memlet.is_dynamic
    for depth, axis in enumerate(memlet.axes):
        if axis.start is None or axis.stop is None:
            return Footprint(tuple(subset), None, False)
        _, most = index_range(axis.stop - axis.start, memlet.axes[:depth])
        if most is None:
            return Footprint(tuple(subset), None, False)
        is_exact &= most is axis.stop - axis.start
        counts.append(most)
    return Footprint(tuple(subset), product(counts), is_exact)


def index_range(index: Expr, axes: Sequence[Axis]) -> tuple[Expr | None, Expr | None]:
    """The least and greatest value of `index` over `axes`, where it is monotonic in them."""
    return _extreme(index, axes, False), _extreme(index, axes, True)


def _extreme(index: Expr, axes: Sequence[Axis], greatest: bool) -> Expr | None:
    for axis in reversed(axes):
        if (bound := _along(index, axis, greatest)) is None:
            return None
        index = bound
    return index


def _along(x: Expr, axis: Axis, greatest: bool) -> Expr | None:
    """A bound on `x` that is free of the axis's symbol."""
    if axis.symbol not in x.symbols:
        return x
    if x is axis.symbol:
        return axis.start if not greatest else None if axis.stop is None else axis.stop - 1
    if (term := _monotonic_term(x, axis.symbol)) is None:
        return None
    scale, atom, rest = term
    if isinstance(atom, Apply) and atom is x:
        sides = [_along(side, axis, greatest) for side in atom.operands]
        return None if sides[0] is None or sides[1] is None else apply(atom.op, sides[0], sides[1])
    if is_op(atom, "minimum", "maximum") and axis.symbol in rest.symbols:
        pick = minimum if is_op(atom, "minimum") == (scale > 0) else maximum
        return _along(pick(*(scale * side + rest for side in atom.operands)), axis, greatest)
    own, other = _along(atom, axis, greatest == (scale > 0)), _along(rest, axis, greatest)
    return None if own is None or other is None else scale * own + other


def _monotonic_term(x: Expr, symbol: Symbol) -> tuple[int, Expr, Expr] | None:
    """`x` as `scale * atom + rest`, where `atom` is `symbol`, or else a clamp or quotient of it."""
    found = [(c, m[0], x - c * m[0]) for m, c in x.terms.items() if len(m) == 1]
    clamps = (t for t in found if symbol in t[1].symbols and _is_monotonic(t[1]))
    return next(clamps, None) or next((t for t in found if t[1] is symbol), None)


def _is_monotonic(x: Expr) -> bool:
    is_quotient = is_op(x, "floor_divide") and (value_of(x.operands[1]) or 0) > 0
    return is_quotient or is_op(x, "minimum", "maximum")


def hull(memlets: Sequence[Memlet], container: Container, facts: Facts) -> Subset:
    """A box inside the container with all that the memlets move. If empty, it may be negative."""
    subsets = [propagate(memlet, container).subset for memlet in memlets]
    box = []
    for d, extent in enumerate(container.shape):
        start = reduce(minimum, dict.fromkeys(subset[d][0] for subset in subsets))
        stop = reduce(maximum, dict.fromkeys(subset[d][1] for subset in subsets))
        box.append((facts.simplify(maximum(start, 0)), facts.simplify(minimum(stop, extent))))
    return tuple(box)


def constant_bound(x: Expr, facts: Facts) -> float:
    """A number that `x` never exceeds, such as 32 for `minimum(32 * t + 32, n) - 32 * t`."""
    plain = facts.interval(x)[1]
    terms = [(c, m[0]) for m, c in x.terms.items() if len(m) == 1 and _is_monotonic(m[0])]
    if not terms or len(x.text) > _LONGEST_BOUND:
        return plain
    scale, atom = max(terms, key=lambda term: len(term[1].text))
    rest, (first, last) = x - scale * atom, atom.operands
    if is_op(atom, "floor_divide"):
        divisor: int = value_of(last)
        scaled = scale * (first if scale > 0 else first - divisor + 1) + divisor * rest
        return min(plain, constant_bound(scaled, facts) // divisor)
    pick = min if is_op(atom, "minimum") == (scale > 0) else max
    return min(plain, pick(constant_bound(scale * side + rest, facts) for side in (first, last)))


def fills_box(memlet: Memlet) -> bool:
    """Whether it surely moves every element of its subset."""
    inner = {axis.symbol for axis in memlet.axes}
    bounds = [end for axis in memlet.axes for end in (axis.start, axis.stop)]
    if memlet.is_dynamic or memlet.indices is None:
        return False
    if any(end is None or not inner.isdisjoint(end.symbols) for end in bounds):
        return False
    for index in memlet.indices:
        if index is None or len(moving := index.symbols & {x.symbol for x in memlet.axes}) > 1:
            return False
        for symbol in moving:
            if symbol not in inner or all(
                symbol in x.symbols for x in (index - symbol, index + symbol)
            ):
                return False
            inner.remove(symbol)
    return not inner


def repeats_of(read: Memlet) -> int | None:
    """How often the memlet reads each element; None if that has no small bound."""
    if read.indices is None or None in read.indices or read.is_dynamic:
        return None
    count, free = 1, [index.symbols for index in read.indices if index is not None]
    for axis in reversed(read.axes):
        if mine := next((symbols for symbols in free if axis.symbol in symbols), None):
            free.remove(mine)
        elif axis.start is None or axis.stop is None or not value_of(axis.stop - axis.start):
            return None
        else:
            count *= value_of(axis.stop - axis.start)
    return count
