"""Divides the range of a loop. The iterations keep their order, so that is always legal."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from headrace.analysis import block_work, work
from headrace.expr import (
    FLOAT64,
    INDEX,
    ZERO,
    Const,
    Expr,
    apply,
    cast,
    exact_quotient,
    floor_divide,
    index,
    is_op,
    less,
    maximum,
    minimum,
    remainder,
    replacing,
    subexpressions,
    substitute,
    value_of,
)
from headrace.ir import (
    Block,
    Branch,
    For,
    Let,
    Loop,
    Map,
    Node,
    all_computed,
    block_memlets,
    effects,
    rewrite_block,
    stem,
)
from headrace.transforms.core.base import Context, Refusal

_LARGEST_RESULT = 10_000  # In nodes. Beyond it, the C compiler takes minutes.


class Strips(NamedTuple):
    outer: For  # It counts the strips, and its body declares their bounds if they have names.
    inner: For  # The loop, over one strip.

    def around(self, *body: Node) -> For:
        return replace(self.outer, body=(*self.outer.body, *body))


def ceiling(x: Expr, divisor: Expr | int) -> Expr:
    return floor_divide(x + divisor - 1, divisor)


def split(context: Context, loop: For, size: Expr | int, name: str = "block") -> Strips:
    """Strips of `size` iterations. Their bounds get names if the size is not a constant."""
    context.record("split", loop, size)
    number, source, bounds = context.names.symbol(name), loop.source, Block()
    start = loop.start + number * size
    is_exact = remainder(loop.extent, size) is ZERO
    stop = start + size if is_exact else minimum(start + size, loop.stop)
    if value_of(index(size)) is None:
        first, last = map(context.names.symbol, ("first", "last"))
        ends = start, minimum(first + size, loop.stop)
        start, stop = first, last
        bounds = Let(first, ends[0], source=source), Let(last, ends[1], source=source)
    kind = Map if isinstance(loop, Map) else Loop
    outer = kind(number, ZERO, ceiling(loop.extent, size), bounds, source=source)
    return Strips(outer, replace(loop, start=start, stop=stop))


def needs_rounds(context: Context, loop: For) -> bool:
    """Whether it takes the caller's arrays through steps in time, and may take long."""
    writes = (x for x in block_memlets(loop.body) if x.is_write and x.container in context.visible)
    is_in_time = any(x.indices and loop.symbol not in x.symbols and not x.wcr for x in writes)
    return is_in_time and (value_of(work(loop)) or math.inf) > context.thresholds.round_work


def steps_per_round(context: Context, loop: For) -> Expr:
    each = substitute(block_work(loop.body), {loop.symbol: loop.start})
    most = Const(context.thresholds.round_work, FLOAT64)
    return maximum(cast(apply("divide", most, apply("maximum", each, Const(1, FLOAT64))), INDEX), 1)


def in_rounds(context: Context, loop: For, rewrite: Callable[[For], Block]) -> Block:
    """For a `rewrite` that takes each part of an array through all the loop's steps in turn.

    It gets a fraction of a second's steps at a time, so a call can stop with all at one step.
    """
    steps = Let(context.names.symbol("steps"), steps_per_round(context, loop), source=loop.source)
    rounds = split(context, loop, steps.symbol, "round")
    return steps, rounds.around(*rewrite(rounds.inner))


def share(context: Context, loop: For, number: Expr, count: Expr) -> tuple[Block, For]:
    """The bounds of one of `count` even parts, and the loop over that part."""
    ends = context.names.symbol("first"), context.names.symbol("last")
    values = (loop.start + floor_divide(loop.extent * (number + k), count) for k in (0, 1))
    lets = (Let(x, value, source=loop.source) for x, value in zip(ends, values, strict=True))
    return tuple(lets), replace(loop, start=ends[0], stop=ends[1])


def cut(context: Context, loop: For, place: Expr) -> tuple[For, For]:
    """The iterations before `place`, and the others. Both have the names of the original."""
    context.record("cut", loop, place)
    stop = context.facts.simplify(minimum(place, loop.stop))
    start = context.facts.simplify(maximum(place, loop.start))
    return replace(loop, stop=stop), replace(loop, start=start)


def iterations(context: Context, loop: For, first: Expr, count: int) -> list[Block]:
    """Copies of the body for `count` iterations from `first` on."""
    if count * effects(loop).size > _LARGEST_RESULT:
        raise Refusal(f"{count} copies of its body would be too much code")
    return [context.clone(loop.body, {loop.symbol: first + k}) for k in range(count)]


def peel(context: Context, loop: For, count: int, at_start: bool = True) -> tuple[list[Block], For]:
    """The first or the last iterations, each tested unless it surely exists, and the others."""
    context.record("peel", loop, count if at_start else -count)
    copies = iterations(context, loop, loop.start if at_start else loop.stop - count, count)
    for k, copy in enumerate(copies):
        exists = less(k if at_start else count - 1 - k, loop.extent)
        if not context.facts.proves(exists):
            copies[k] = (Branch(exists, copy, source=loop.source),)
    start, stop = (count, 0) if at_start else (0, count)
    return copies, replace(loop, start=loop.start + start, stop=loop.stop - stop)


def version(context: Context, condition: Expr, special: Block, general: For) -> Branch:
    """`special` may have the names of `general`, and must do the same where `condition` holds."""
    context.record("version", general, condition)
    return Branch(condition, context.clone(special), (general,), source=general.source)


def divisors(loop: For) -> list[Expr]:
    """By which its variable is divided in it."""
    parts = subexpressions(*all_computed(loop.body))
    parts = [x for x in parts if x.operands[:1] == (loop.symbol,)]
    return [x.operands[1] for op in ("remainder", "floor_divide") for x in parts if is_op(x, op)]


def delinearize(context: Context, loop: For) -> For:
    """A nest for a loop over `0:rows * columns` whose body divides its variable by `columns`."""
    for columns in (found := divisors(loop)):
        rows = exact_quotient(loop.stop, columns)
        if loop.start is ZERO and rows is not None and context.facts.proves_nonnegative(columns):
            break
    else:
        raise Refusal(f"its range is not known to be whole rows of {found[0]}")
    context.record("delinearize", loop, rows, columns)
    first, _, second = stem(loop.symbol.name).rpartition("_")
    i, j = (context.names.symbol(x) for x in (first or second or "i", second or "j"))
    parts = {floor_divide(loop.symbol, columns): i, remainder(loop.symbol, columns): j}
    body = rewrite_block(loop.body, replacing({**parts, loop.symbol: i * columns + j}))
    nest = (replace(loop, symbol=j, stop=columns, body=body),)
    if isinstance(loop, Map):  # Its width is that of the innermost.
        return Map(i, ZERO, rows, nest, loop.schedule, source=loop.source)
    return replace(loop, symbol=i, stop=rows, body=nest)
