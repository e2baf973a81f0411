"""Chooses each rank's iterations of a nest: those that write, or else read, its own block."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

from headrace.analysis.footprints import Subset, fills_box, hull, index_range
from headrace.distribute.boxes import Range, Ranges, accesses, box, merged, subsets, within
from headrace.expr import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Symbol,
    all_of,
    at_most,
    floor_divide,
    less,
    linear_in,
    maximum,
    minimum,
    value_of,
)
from headrace.ir import (
    Block,
    Branch,
    Call,
    Container,
    For,
    Home,
    Memlet,
    Node,
    Trait,
    Window,
    effects,
    rectangle,
    renest,
    walk,
)
from headrace.transforms.core.base import Context, Refusal
from headrace.transforms.devices.multi_gpu import has_partials


@dataclass(frozen=True)
class Division:
    """A rank takes `ranges` of the nest's outer maps, if `condition` holds for it."""

    node: Node
    ranges: Ranges
    condition: Expr = TRUE
    written: tuple[tuple[Window, Window], ...] = ()  # The boxes of all ranks and of this one.
    is_overwriting: bool = True  # Whether it sets every element of those.
    partial: tuple[str, ...] = ()  # The containers that ranks would update at the same elements.

    def part(self) -> Block:
        loops, body = rectangle(self.node)
        ends = (self.ranges.get(x.symbol, (x.start, x.stop)) for x in loops)
        own = [replace(x, start=a, stop=b) for x, (a, b) in zip(loops, ends, strict=True)]
        block = renest(own, body)
        source = self.node.source
        return block if self.condition is TRUE else (Branch(self.condition, block, source=source),)

    def needed(self, context: Context, rank: Symbol) -> list[Window]:
        found: dict[str, list[Subset]] = {}
        for x in accesses(self.node):
            if not x.is_write and (container := context.containers[x.container]).shape:
                found.setdefault(x.container, []).extend(subsets(within(x, self.ranges), container))
        reads = (
            box(context.containers[name], x, self.condition)
            for name, own in found.items()
            for x in merged(own, rank)
        )
        return [*reads, *(own for _, own in self.written if not self.is_overwriting)]

    def touched_by_writes(self, context: Context) -> Iterator[Window]:
        for x in (x for x in accesses(self.node) if x.is_write):
            container = context.containers[x.container]
            yield from (box(container, y) for y in subsets(within(x, self.ranges), container))


def is_small(extent: Expr, context: Context) -> bool:
    longest = context.thresholds.longest_undivided_axis
    return (value_of(extent) or longest + 1) <= longest


def outer_maps(node: Node) -> list[For]:
    """Those of a nest whose ranges all ranks know."""
    return [x for x in rectangle(node)[0] if not (x.start.loads or x.stop.loads)]


class Divider:
    """`pinned` containers are the same on all ranks, or each rank's own, and must stay so."""

    def __init__(self, context: Context, rank: Symbol, pinned: frozenset[str]) -> None:
        assert context.settings.ranks
        self.context, self.rank, self.pinned = context, rank, pinned
        self.count, self.given_homes = context.settings.ranks.count, context.settings.ranks.homes

    def homes(self, container: Container) -> tuple[Home, ...]:
        """By default, each rank has a slab along the slowest axis."""
        if container.name in self.given_homes:
            return self.given_homes[container.name]
        sizes = ((d, container.shape[d]) for d in container.order or range(len(container.shape)))
        long = (x for x in sizes if not is_small(x[1], self.context))
        return tuple(Home(d, 0, extent, self.count) for d, extent in [*long][:1])

    def divide(self, node: Node) -> Division:
        self.require_plain(node)
        reason = "it is too small"
        for ranges, condition in self._choices(node):
            try:
                return self._checked(Division(node, ranges, condition))
            except Refusal as refusal:
                reason = str(refusal)
        raise Refusal(reason)

    def require_plain(self, node: Node) -> None:
        seen = effects(node)
        if seen.exits or seen.calls_back:
            raise Refusal("it leaves a loop, or calls Python or native code")
        for x in walk((node,)):
            if x.traits & (Trait.WINDOWS | Trait.REFERENCE) and not isinstance(x, Call):
                raise Refusal(f"it holds {x.title}")
        if pinned := self.pinned & seen.writes:
            raise Refusal(f"each rank must write all of {min(pinned)}")

    def _choices(self, node: Node) -> Iterator[tuple[Ranges, Expr]]:
        def merit(x: Memlet) -> tuple[bool, int, bool, bool]:
            inner = {axis.symbol for axis in x.axes}
            moving = sum(i is not None and not inner.isdisjoint(i.symbols) for i in x.indices or ())
            return x.container in self.given_homes, moving, x.is_write, not x.wcr

        used = sorted(accesses(node), key=merit, reverse=True)
        used = [x for x in used if x.indices and merit(x)[1] >= merit(used[0])[1]]
        for is_slab in (False, True):
            for x in used:
                homes = self.homes(self.context.containers[x.container])
                if is_slab:
                    homes = tuple(replace(x, parts=self.count, step=1) for x in homes[:-1][:1])
                with suppress(Refusal):
                    yield from [self._aligned(node, x, homes)] if homes else ()
        for loop in outer_maps(node)[:1]:
            if not is_small(loop.extent, self.context):
                extent = maximum(loop.extent, 0)
                start, stop = (floor_divide(extent * (self.rank + k), self.count) for k in (0, 1))
                yield {loop.symbol: (loop.start + start, loop.start + stop)}, TRUE

    def _aligned(self, node: Node, anchor: Memlet, homes: Sequence[Home]) -> tuple[Ranges, Expr]:
        loops = {x.symbol: x for x in outer_maps(node)}
        inner, ranges, tests = {x.symbol for x in anchor.axes}, dict[Symbol, Range](), list[Expr]()
        for home in homes:
            index = (anchor.indices or ())[home.axis]
            if index is None:
                raise Refusal
            # A conditional access may name rows outside the array. Those go to the outer ranks.
            place, (low, high) = home.place(self.rank), home.range(self.rank)
            if not (moving := inner & index.symbols):
                inside = minimum(maximum(index, home.offset), home.offset + home.extent - 1)
                tests += at_most(low, inside), less(inside, high)
                continue
            symbol = moving.pop()
            if symbol not in loops or symbol in ranges or inner & (index - symbol).symbols:
                raise Refusal
            loop, shift = loops[symbol], index - symbol
            start, stop = maximum(loop.start, low - shift), minimum(loop.stop, high - shift)
            proves = self.context.facts.proves_nonnegative
            if not proves(loop.start + shift - home.offset):
                start = loop.start + minimum(place, 1) * (start - loop.start)
            if not proves(home.offset + home.extent - loop.stop - shift):
                stop = loop.stop + minimum(home.parts - 1 - place, 1) * (stop - loop.stop)
            ranges[symbol] = self.context.facts.simplify(start), self.context.facts.simplify(stop)
        return ranges, all_of(tests)

    def _checked(self, division: Division) -> Division:
        used, written, partial = accesses(division.node), [], []
        is_overwriting = True
        for name in sorted(effects(division.node).writes):
            own = [x for x in dict.fromkeys(used) if x.container == name]
            writes, container = [x for x in own if x.is_write], self.context.containers[name]
            is_exact = all(fills_box(x) and not x.wcr for x in writes)
            if (found := self._written(division, writes, container, is_exact)) is not None:
                written += found
                # A need also settles which of its shapes the ledger has, before any is written.
                is_overwriting &= is_exact and not self.context.dependences.is_shared(name)
            elif len({x.wcr for x in own}) == 1 and has_partials(own[0].wcr, container):
                partial.append(name)
            else:
                raise Refusal(f"the parts of {name} that the ranks would write are not separate")
            rivals = self.context.dependences.with_aliases(frozenset([name])) - {name}
            seen = effects(division.node)
            if rivals & (seen.reads | seen.writes if name in partial else seen.writes):
                raise Refusal(f"{name} may share memory with another of its arrays")
        return replace(
            division, written=tuple(written), is_overwriting=is_overwriting, partial=tuple(partial)
        )

    def _written(
        self, division: Division, writes: list[Memlet], container: Container, is_exact: bool
    ) -> list[tuple[Window, Window]] | None:
        """Boxes that tile what is written. The elements of an exact write belong to one rank."""
        if not container.shape:
            return None
        groups = [[x] for x in writes] if is_exact else [writes]
        tiles = [self._tile(division, group, container) for group in groups]
        if None in tiles and len(groups) < len(writes):
            tiles = [self._tile(division, [x], container) for x in writes]
            apart = (_without(x, division.ranges) for x in writes)
            if any(self.context.dependences.distance(*x, None) for x in combinations(apart, 2)):
                return None
        found = [x for x in tiles if x]
        if len(found) < len(tiles):
            return None
        pairs = ((box(container, x), box(container, y, division.condition)) for x, y in found)
        return list(dict.fromkeys(pairs))

    def _tile(
        self, division: Division, writes: list[Memlet], container: Container
    ) -> tuple[Subset, Subset] | None:
        facts = self.context.facts
        whole = list(hull(writes, container, facts))
        own, loops = list(whole), {x.symbol: x for x in rectangle(division.node)[0]}
        for symbol, (start, stop) in division.ranges.items():
            axes = {_first_axis(x, symbol) for x in writes}
            if len(axes) > 1 or (d := axes.pop()) is None or own[d] is not whole[d]:
                return None
            if (
                line := _stride_and_origin(writes, d, symbol, division.ranges, self.context)
            ) is None:
                return None
            stride, origin = line
            for subset, a, b in (
                (whole, loops[symbol].start, loops[symbol].stop),
                (own, start, stop),
            ):
                is_backward = (value_of(stride) or 1) < 0
                ends = (b - 1, a - 1) if is_backward else (a, b)
                subset[d] = origin + stride * ends[0], origin + stride * ends[1]
        return tuple(whole), tuple(own)


def _first_axis(memlet: Memlet, symbol: Symbol) -> int | None:
    indices = enumerate(memlet.indices or ())
    return next((d for d, i in indices if i is not None and symbol in i.symbols), None)


def _stride_and_origin(
    writes: Sequence[Memlet], axis: int, symbol: Symbol, ranges: Ranges, context: Context
) -> tuple[Expr, Expr] | None:
    """If iteration `i` keeps to `origin + stride * i` and the `abs(stride) - 1` rows after that."""
    strides, ends = set[Expr](), list[Expr | None]()
    for x in writes:
        index = (x.indices or ())[axis]
        if index is None or (line := linear_in(index, symbol)) is None:
            return None
        if line[0].symbols & {a.symbol for a in x.axes} or line[1].symbols & ranges.keys():
            return None
        strides.add(line[0])
        ends += index_range(line[1], x.axes)
    known = [x for x in ends if x is not None]
    if len(strides) > 1 or len(known) < len(ends):
        return None
    stride, proves = strides.pop(), context.facts.proves_nonnegative
    width = -stride if (value_of(stride) or 1) < 0 else stride
    fitting = (
        x for x in known if all(proves(y - x) and proves(x + width - y - ONE) for y in known)
    )
    origin = next(fitting, None)
    return None if origin is None or stride is ZERO else (stride, origin)


def _without(memlet: Memlet, ranges: Ranges) -> Memlet:
    """As it would be if it took all of the axes that are divided."""
    indices = (None if i is None or i.symbols & ranges.keys() else i for i in memlet.indices or ())
    return replace(memlet, indices=tuple(indices) if memlet.indices else None)
