"""Computes the interior of a rank's part while its halos are under way, and then the rim.

    exchange                         start the exchange
    map i in low:high: ...    ->     loop piece:
                                       wait, if this piece needs what has not come
                                       map i in this piece: ...

The interior comes in two pieces. MPI moves large messages only during its own calls, so it gets one
after the first, by when the neighbours have sent theirs.
"""

from collections.abc import Sequence
from dataclasses import replace

from headrace.distribute.boxes import Range
from headrace.distribute.division import Division
from headrace.distribute.nodes import Await, Exchange
from headrace.expr import (
    TRUE,
    ZERO,
    Expr,
    Symbol,
    equal,
    floor_divide,
    index,
    less,
    maximum,
    minimum,
    value_of,
    where,
)
from headrace.ir import Block, Let, Loop, Node, memlets, rectangle
from headrace.transforms.core.base import Context


def reach(division: Division, symbol: Symbol) -> int:
    """How far, at most, it reads from the middle of its reads along one divided axis."""
    offsets: dict[tuple[str, Expr], list[int]] = {}
    for x in memlets(division.node):
        for i in (i for i in x.indices or () if i is not None and (symbol,) in i.terms):
            constant = i.terms.get((), 0)
            offsets.setdefault((x.container, i - constant), []).append(constant)
    return max(((max(x) - min(x) + 1) // 2 for x in offsets.values()), default=0)


def overlapped(start: Exchange, division: Division, rank: Symbol, context: Context) -> Block | None:
    loops = {x.symbol: x for x in rectangle(division.node)[0]}
    widths = {x: reach(division, x) for x in division.ranges}
    if division.condition is not TRUE or len(loops) < 2 or not any(widths.values()):
        return None
    names, source, opening = context.names, division.node.source, list[Node]()

    def named(like: str, value: Expr, block: list[Node] = opening) -> Expr:
        if value_of(value) is not None:
            return value
        block.append(Let(symbol := names.symbol(like), value, source=source))
        return symbol

    inside = {x: (named("low", a), named("high", b)) for x, (a, b) in division.ranges.items()}
    rim: list[dict[Symbol, Range]] = []
    for symbol, width in ((x, n) for x, n in widths.items() if n):
        (low, high), loop = inside[symbol], loops[symbol]
        first = named("first", minimum(low + where(less(loop.start, low), width, 0), high))
        last = named("last", maximum(high - where(less(high, loop.stop), width, 0), first))
        rim += inside | {symbol: (low, first)}, inside | {symbol: (last, high)}
        inside = inside | {symbol: (first, last)}
    symbol, (first, last) = next(iter(inside.items()))
    share = context.thresholds.first_interior_share
    middle = named("middle", first + floor_divide(maximum(last - first, 0), share))
    pieces = inside | {symbol: (first, middle)}, inside | {symbol: (middle, last)}, *rim
    number, body, ranges = names.symbol("piece"), list[Node](), {}
    for x in inside:
        a, b = (_chosen(number, [piece[x][end] for piece in pieces]) for end in (0, 1))
        # The clamps change nothing, but tell later passes how long a piece can be.
        a, b = maximum(a, loops[x].start), minimum(b, loops[x].stop)
        ranges[x] = named("start", a, body), named("stop", b, body)
    piece = replace(division, ranges=ranges, written=())
    # Messages must not land on what has been written either.
    touched = *piece.needed(context, number), *piece.touched_by_writes(context)
    awaited = {x.container for x in start.outputs}
    boxes = tuple(x for x in touched if x.container in awaited)
    if not boxes:
        return None
    body += Await(boxes, start.outputs, source=source), *piece.part()
    each = Loop(number, ZERO, index(len(pieces)), tuple(body), source=source)
    return replace(start, waits=False), *opening, each, Await((), start.outputs, source=source)


def _chosen(number: Symbol, values: Sequence[Expr]) -> Expr:
    found = values[-1]
    for k in reversed(range(len(values) - 1)):
        found = where(equal(number, k), values[k], found)
    return found
