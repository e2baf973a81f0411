"""Shrinks a transient that a loop visits at constant offsets to a ring.

alloc t[n]                             alloc t[3]
map p in 0:n: t[p] = f(a[p])           map p in 0:2: t[p % 3] = f(a[p])
map i in 1:n - 1:               ->     loop i in 1:n - 1:
  b[i] = t[i - 1] + t[i + 1]             t[(i + 1) % 3] = f(a[i + 1])
                                         b[i] = t[(i - 1) % 3] + t[(i + 1) % 3]

Uses before the loop count as an iteration before its first, and uses after it as its last. If all
stay within a span that moves with the loop, no element is overwritten while it is still needed.
A map that first fills the transient makes each slice as it enters that span.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from headrace.analysis.regions import ends_along
from headrace.expr import TRUE, Expr, all_of, at_most, index, less, linear_in, value_of
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    For,
    Map,
    Node,
    block_memlets,
    clone,
    declared_name,
    effects,
    memlets,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.primitives.parallel import serialize
from headrace.transforms.primitives.storage import fold, require_relocatable
from headrace.transforms.storage.copies import disturbs


@dataclass(frozen=True)
class _Track:
    """In each iteration, `loop` is at `base + direction * iteration` along an axis of an array."""

    loop: For
    name: str
    axis: int
    base: Expr
    direction: int

    def position(self, iteration: Expr) -> Expr:
        return self.base + self.direction * iteration

    def offsets(self, block: Sequence[Node], iteration: Expr) -> list[int]:
        """How many iterations ahead of `iteration` the block's accesses are, at their extremes."""
        found = []
        for node in block:
            ends = ends_along(node, self.name, self.axis)
            offsets = [None if x is None else value_of(x - self.position(iteration)) for x in ends]
            if None in offsets:
                raise Refusal(
                    f"{node.title} uses {self.name} at no constant offset from where the "
                    f"loop {self.loop.symbol} is"
                )
            found += [x * self.direction for x in offsets if x is not None]
        return found


class RollingBuffer(Transformation):
    candidates = Alloc

    def apply(self, cursor: Cursor[Alloc]) -> None:
        alloc = cursor.node
        array = alloc.container
        if not array.shape or not (used := cursor.users(array.name)):
            return
        span, reasons = tuple(cursor.nodes[used[0] : used[-1] + 1]), []
        require_relocatable(span, array.name)
        for track in _tracks(span, array.name, len(array.shape)):
            try:
                block, size = _scheduled(span, track, cursor.context)
                if cursor.context.facts.proves(at_most(array.shape[track.axis], size)):
                    raise Refusal(f"a ring of {size} would be no smaller than {array.name}")
                ring, block = fold(cursor.context, block, array, track.axis, index(size))
            except Refusal as reason:
                reasons.append(str(reason))
                continue
            cursor.replace_span(used[0], used[-1] + 1, block)
            cursor.replace([replace(alloc, container=ring)])
            return
        raise Refusal(reasons[0] if reasons else f"no loop steps through {array.name} one by one")


def _tracks(span: Block, name: str, rank: int) -> Iterator[_Track]:
    for loop in (node for node in reversed(span) if isinstance(node, For)):
        for axis in range(rank):
            end = next((end for node in loop.body for end in ends_along(node, name, axis)), None)
            line = None if end is None else linear_in(end, loop.symbol)
            if line and value_of(line[0]) in (1, -1) and line[1].symbols <= effects(loop).symbols:
                yield _Track(loop, name, axis, line[1], value_of(line[0]))


def _scheduled(span: Block, track: _Track, context: Context) -> tuple[Block, int]:
    """The nodes in an order that a ring can serve, and the size of that ring."""
    loop, name = track.loop, track.name
    before, after = span[: span.index(loop)], span[span.index(loop) + 1 :]
    if after and effects(loop).exits:
        raise Refusal(f"the loop {loop.symbol} may stop early, and {name} is used after it")
    if after and not context.facts.proves(at_most(loop.start, loop.stop)):
        raise Refusal(
            f"the loop {loop.symbol} may end before it starts, and {name} is used after it"
        )
    shift = _shift(before[0], track) if before else None
    inside = track.offsets(loop.body, loop.symbol)
    outside = track.offsets(before[shift is not None :], loop.start - 1)
    outside += track.offsets(after, loop.stop - 1)
    low, high = min(inside + outside), max(inside + outside)
    if shift is None and isinstance(loop, Map):
        raise Refusal(f"no single map fills {name}, slice by slice, for the map {loop.symbol}")
    if shift is not None:
        first = min([min(inside) + 1, *outside])
        span = *_fused(before, track, shift, first, high, context), *after
    return span, high - low + 1


def _shift(node: Node, track: _Track) -> Expr | None:
    """If `node` is a map that only fills slices of the array: the slice minus its iteration."""
    if not isinstance(node, Map) or effects(node).writes != {track.name} or effects(node).errors:
        return None
    end, *others = {end for inner in node.body for end in ends_along(inner, track.name, track.axis)}
    if others or end is None or not (end - node.symbol).symbols <= effects(node).symbols:
        return None
    return end - node.symbol


def _fused(
    before: Block, track: _Track, shift: Expr, low: int, high: int, context: Context
) -> Block:
    """The producer makes the offsets from `low` to `high` ahead of the loop, and the rest in it."""
    (producer, *between), loop, facts = before, track.loop, context.facts
    assert isinstance(producer, Map)

    def produced(owner: For, iteration: Expr) -> Block:
        point = track.position(iteration) - shift
        body = clone(producer.body, context.names, {producer.symbol: point})
        facts.enter(owner)
        bounds = at_most(producer.start, point), less(point, producer.stop)
        exists = facts.simplify(all_of(bounds))
        return body if exists is TRUE else (Branch(exists, body, source=producer.source),)

    start = replace(producer, start=loop.start - 1 + low, stop=loop.start + high)
    head = [replace(start, body=produced(start, producer.symbol))] if low <= high else []
    step = produced(loop, loop.symbol + high)
    # The first slices are made as late as possible, when the loop's bounds are known.
    cut = next((k for k, x in enumerate(between) if effects(x).touches(track.name)), len(between))
    needed = {symbol.name for node in head for symbol in effects(node).symbols}
    if late := needed.intersection(map(declared_name, between[cut:])):
        raise Refusal(f"{min(late)} is not known yet when {track.name} is first needed")
    _require_unchanged_inputs(producer, step, between, track, context)
    fused = replace(serialize(loop), body=step + loop.body)
    return (*between[:cut], *head, *between[cut:], fused)


def _require_unchanged_inputs(
    producer: Map, step: Block, between: Sequence[Node], track: _Track, context: Context
) -> None:
    loop, name = track.loop, track.name
    inputs = [memlet for memlet in memlets(producer) if memlet.container != name]
    for node in between:
        if any(disturbs(node, memlet, context) for memlet in inputs):
            raise Refusal(f"{node.title} may change what {name} is computed from")
    reads = [memlet for memlet in block_memlets(step) if memlet.container != name]
    found = context.dependences.between(block_memlets(loop.body), reads, loop)
    if (reads and effects(loop).calls_back) or any(x.distance[1] > 0 for x in found):
        raise Refusal(f"the loop {loop.symbol} may overwrite what {name} is still to be made from")
