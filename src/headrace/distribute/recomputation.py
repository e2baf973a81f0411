"""Lets each rank compute all that it reads of a transient, which then needs no exchange.

map i in low:high: t[i] = f(u[i + 1])               map i in low - 1:high: t[i] = f(u[i + 1])
exchange t                                    ->
map i in low:high: v[i] = t[i] - t[i - 1]           map i in low:high: v[i] = t[i] - t[i - 1]
"""

from collections.abc import Sequence
from functools import reduce

from headrace.analysis.footprints import constant_bound
from headrace.analysis.regions import must_write
from headrace.distribute.boxes import Range, accesses, subset_of
from headrace.distribute.division import Division, outer_maps
from headrace.distribute.nodes import KEEPS_RESULTS, PEER, Exchange
from headrace.expr import Expr, Symbol, maximum, minimum, substitute
from headrace.ir import Alloc, Bind, Block, Let, Node, View, Window, effects, walk
from headrace.transforms.core.base import Context


def on_demand(
    node: Node, before: Block, after: Sequence[Node], rank: Symbol, context: Context
) -> Division | None:
    """For a nest that alone fills transients, of which the exchanges `after` it state the needs."""
    written, loops = effects(node).writes, {x.symbol: x for x in outer_maps(node)}
    declared = {x.container.name for x in before if isinstance(x, Alloc)}
    writes = [x for x in accesses(node) if x.is_write]
    if not (loops and written and written <= declared) or effects(node).errors:
        return None
    if any(map(context.dependences.is_shared, written)) or written & effects(node).reads:
        return None
    if not all(x in must_write(node, x.container) for x in writes):
        return None
    if any(effects(x).touches(name) for x in before for name in written):
        return None
    if (needs := _needs(after, written)) is None:
        return None
    wanted: dict[Symbol, list[Range]] = {}
    for k, (need, write) in enumerate(
        (x, y) for x in needs for y in writes if x.container == y.container
    ):
        own = {}
        for index, (start, stop) in zip(write.indices or (), subset_of(need), strict=True):
            if PEER in start.symbols | stop.symbols:
                assert index is not None
                symbol = next(iter(index.symbols & loops.keys()), None)
                if symbol is None or symbol in (index - symbol).symbols:
                    return None
                own[symbol] = start - index + symbol, stop - index + symbol
        if not own or (k and own.keys() != wanted.keys()):
            return None
        for symbol, ends in own.items():
            wanted.setdefault(symbol, []).append(ends)
    ranges = {}
    for symbol, loop in loops.items():
        if symbol in wanted:
            starts, stops = (
                [*dict.fromkeys(substitute(x[end], {PEER: rank}) for x in wanted[symbol])]
                for end in (0, 1)
            )
            if not (_are_near(starts, context) and _are_near(stops, context)):
                return None
            start, stop = maximum(reduce(minimum, starts), loop.start), reduce(maximum, stops)
            simplify = context.facts.simplify
            ranges[symbol] = simplify(start), simplify(minimum(stop, loop.stop))
    return Division(node, ranges) if ranges else None


def _needs(after: Sequence[Node], names: frozenset[str]) -> list[Window] | None:
    """All that is read of them, unless they are written, rebound, or exchanged in a loop."""
    found: list[Window] = []
    declared = {KEEPS_RESULTS.name}  # A result is to be divided, and then gathered.
    for node in after:
        if isinstance(node, Exchange):
            found += (x for x in node.boxes if x.container in names)
        elif not names.isdisjoint(effects(node).writes) or any(
            isinstance(x, Bind | View) and x.first.container in names for x in walk((node,))
        ):
            return None
        elif isinstance(node, Let):
            declared.add(node.symbol.name)
    ends = (end for x in found for pair in subset_of(x) for end in pair)
    return None if any(y.name in declared for x in ends for y in x.symbols) else found


def _are_near(ends: Sequence[Expr], context: Context) -> bool:
    gaps = (gap for x in ends[1:] for gap in (x - ends[0], ends[0] - x))
    return all(
        constant_bound(x, context.facts) <= context.thresholds.widest_recomputed_rim for x in gaps
    )
