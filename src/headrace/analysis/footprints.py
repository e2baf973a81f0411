"""Memlet propagation: the subset and volume that a memlet covers over its loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from headrace.expr import ONE, ZERO, Expr, linear_in, product, value_of
from headrace.ir import Axis, Container, Memlet


@dataclass(frozen=True)
class Footprint:
    subset: tuple[tuple[Expr, Expr], ...]  # A start and a stop per dimension; may be too wide.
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
        if axis.symbol not in index.symbols:
            continue
        line = linear_in(index, axis.symbol)
        if line is None or (slope := value_of(line[0])) is None:
            return None
        at_stop = (slope > 0) == greatest
        end = axis.stop if at_stop else axis.start
        if end is None:
            return None
        index = line[1] + slope * (end - 1 if at_stop else end)
    return index
