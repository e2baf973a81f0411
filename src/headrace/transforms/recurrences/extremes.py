"""Turns the search for a greatest or least value, however it is spelled, into a reduction.

    loop i:                                  loop i: top[] <maximum>= a[i]
      if best[] < a[i]: best[] = a[i]   ->   if best[] < top[]: best[] = top[]

If other variables keep something of the winning iteration, such as its position, the loop is
divided into parts that each find their extreme. The part that wins then runs again as it was
written, so ties, NaNs and the signs of zeros come out as in Python.
"""

from dataclasses import replace

from headrace.analysis.recurrences import Extreme, Recurrences
from headrace.expr import (
    BOOL,
    OPS,
    ZERO,
    Const,
    Expr,
    Load,
    apply,
    index,
    less,
    maximum,
    minimum,
    neutral,
    select,
    where,
)
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    For,
    Let,
    Loop,
    Tasklet,
    Trait,
    effects,
    holds,
)
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal
from headrace.transforms.primitives.parallel import may_be_parallel, serialize
from headrace.transforms.primitives.program_slices import repeatable, without_stores
from headrace.transforms.primitives.splitting import ceiling, split
from headrace.transforms.primitives.storage import scalar


class Extremes(Policy):
    candidates = Loop

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        seen, recurrences = effects(loop), Recurrences(loop, context.dependences)
        for found in () if seen.exits else recurrences.extremes():
            if found.variable.container in recurrences.reductions():
                continue
            if not seen.is_pure and any(x.container in context.visible for x in found.variables):
                continue
            is_plain = all(isinstance(x, Const) or x is found.term for _, x in found.companions)
            has_ties = found.companions or found.term.type.is_inexact  # As 0.0 and -0.0 do.
            is_plain &= found.keeps_first or not has_ties
            is_plain &= not (context.settings.strict and found.term.type.is_inexact)
            is_plain &= found.variables.count(found.variable) == 1
            with context.attempt():
                new = (_plain if is_plain else _with_position)(loop, found, context)
                return cursor.replace(new, revisit=is_plain)
        return None


def _reducing(loop: For, found: Extreme, context: Context) -> tuple[Load, Block, For]:
    """A new scalar, its declaration, and the loop with a reduction into that."""
    type, source = found.term.type, found.block[-1].source
    op = OPS[f"python_{found.op.name[:3]}"] if type.is_inexact else found.op  # A NaN never wins.
    top, declaration = scalar(context, found.variable.container, neutral(op, type), source)
    update = Tasklet(top, select(found.condition, found.term, neutral(op, type)), op, source=source)
    context.record("reduce", found.variable, op)
    return top, declaration, without_stores(loop, found.variables, found.block, (update,))


def _beats(found: Extreme, new: Expr, old: Expr) -> Expr:
    pair = (old, new) if found.op.name == "maximum" else (new, old)
    return apply("less" if found.keeps_first else "less_equal", *pair)


def _plain(loop: Loop, found: Extreme, context: Context) -> Block:
    top, declaration, reducing = _reducing(loop, found, context)
    wins, source = context.names.symbol("wins", BOOL), loop.source
    new = ((x, top if value is found.term else value) for x, value in found.companions)
    pairs = (found.variable, top), *new
    stores = (Tasklet(x, select(wins, y, x), source=source) for x, y in pairs)
    test = Let(wins, _beats(found, top, found.variable), source=source)
    return *declaration, reducing, test, *stores


def _with_position(loop: Loop, found: Extreme, context: Context) -> Block:
    thresholds, source, size = context.thresholds, loop.source, context.names.symbol("size")
    shortest = 1 if holds(loop, Trait.FOR) else thresholds.shortest_extreme_part
    is_short = less(loop.extent, thresholds.fewest_extreme_parts * shortest)
    if context.machine.is_spatial or context.facts.proves(is_short):
        raise Refusal("it is too short to divide")
    again = repeatable(context, loop, {x.container for x in found.variables})
    if found.term.type.is_inexact:  # The sign of a part's zero does not matter.
        found = replace(found, term=apply("add", found.term, Const(0, found.term.type)))
    top, declaration, reducing = _reducing(loop, found, context)
    if not may_be_parallel(context, reducing):
        raise Refusal("it would still run in order")
    parts = split(context, reducing, size, "part")
    tops = context.allocate("tops", top.type, (index(thresholds.extreme_parts),))
    keep = Tasklet(tops.at(parts.outer.symbol), top, source=source)
    search = parts.around(*declaration, parts.inner, keep)
    if effects(reducing).writes == {top.container}:  # Nothing else needs the parts.
        search = replace(search, stop=where(is_short, 0, search.stop))
    choosing, first, last = _winning_part(found, tops, search.stop, context)
    start, stop = loop.start + first * size, minimum(loop.start + last * size, loop.stop)
    length = maximum(ceiling(loop.extent, thresholds.extreme_parts), shortest)
    loops = (serialize(x, is_cold=True) for x in again if isinstance(x, For))
    rerun = (replace(x, start=start, stop=stop) for x in loops)
    opening = Let(size, length, source=source), Alloc(tops, source=source)
    return *opening, search, *choosing, *context.clone(tuple(rerun))


def _winning_part(
    found: Extreme, tops: Container, count: Expr, context: Context
) -> tuple[Block, Expr, Expr]:
    """The nodes that find the range of parts to run again, and that range."""
    nothing, source = neutral(found.op, tops.type), found.block[-1].source
    best, best_declaration = scalar(context, "best", nothing, source)
    place, place_declaration = scalar(context, "place", ZERO, source)
    k, first, last = map(context.names.symbol, ("part", "first", "last"))
    won = Tasklet(place, k, source=source), Tasklet(best, tops.at(k), source=source)
    choice = Branch(_beats(found, tops.at(k), best), won, source=source)
    is_open = apply("equal", best, nothing)  # Then any part may hold the winner, or none.
    nodes = (
        *best_declaration,
        *place_declaration,
        Loop(k, ZERO, count, (choice,), is_cold=True, source=source),
        Let(first, where(is_open, 0, place), source=source),
        Let(last, where(is_open, tops.size, place + 1), source=source),
    )
    return nodes, first, last
