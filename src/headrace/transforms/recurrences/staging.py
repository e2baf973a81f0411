"""Computes the costly terms beside a recurrence ahead of it, in vectors, a block at a time.

loop i:                                   loop block:
  s[] = exp(a[i]) + 0.5 * s[]      ->       map i in this block: t[i - first] = exp(a[i])
  b[i] = s[]                                loop i in this block: s[] = t[i - first] + ...
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from headrace.expr import (
    Expr,
    Load,
    Symbol,
    index,
    is_op,
    maximum,
    minimum,
    replacing,
    substitute,
    value_of,
)
from headrace.expr.ops import LIBRARY_CALL
from headrace.ir import (
    Block,
    Branch,
    Let,
    Loop,
    Memlet,
    Node,
    Tasklet,
    Trait,
    block_memlets,
    computed,
    effects,
    holds,
    map_expressions,
)
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal
from headrace.transforms.primitives.splitting import split
from headrace.transforms.primitives.storage import stage


class Staging(Policy):
    candidates = Loop
    _needs = Trait.COSTLY
    _suits_streams = False
    _is_optional = True

    def apply(self, cursor: Cursor) -> None:
        loop, context, thresholds = cursor.node, cursor.context, cursor.context.thresholds
        assert isinstance(loop, Loop)
        seen, settings = effects(loop), context.settings
        if settings.strict or settings.ranks or context.machine.is_gpu:
            return
        if holds(loop, Trait.FOR | Trait.WHILE) or seen.exits or seen.calls_back:
            return
        if (value_of(loop.extent) or math.inf) <= thresholds.short_strided_loop:
            return
        usual = thresholds.small_staged_block if cursor.is_in_map else thresholds.staged_block
        if not any(terms := _terms(loop, context)):
            raise Refusal("its costly terms need what earlier iterations compute")
        size = context.choose_size("block", usual)
        strips, ahead, body = split(context, loop, size), Block(), list[Node]()
        shape = (index(size) if cursor.is_in_map else minimum(maximum(loop.extent, 0), size),)
        staged: dict[Expr, Expr] = {}
        for node, own in zip(loop.body, terms, strict=True):
            for term in (x for x in own.values() if x not in staged):
                array, nodes = stage(context, "ahead", [strips.inner], term, shape=shape)
                staged[term], ahead = array.at(loop.symbol - strips.inner.start), ahead + nodes
            body.append(map_expressions(node, replacing({x: staged[y] for x, y in own.items()})))
        new = strips.around(*ahead, replace(strips.inner, body=tuple(body)))
        cursor.replace(context.require_gain((loop,), (new,)))


def _terms(loop: Loop, context: Context) -> list[dict[Expr, Expr]]:
    """For each statement, its largest costly terms that can come early, with `Let`s written out."""
    context.facts.enter(loop)
    known: dict[Symbol, Expr] = {x: x for x in (loop.symbol, *effects(loop).symbols)}
    found: list[dict[Expr, Expr]] = []
    for position, node in enumerate(loop.body):
        found.append({})
        pending = list(computed(node)) if isinstance(node, Tasklet | Let | Branch) else []
        while pending:
            if (x := pending.pop()).costliest < LIBRARY_CALL:
                continue
            if (early := _early(x, known, position, loop, context)) is None:
                pending += x.operands[:1] if is_op(x, "select") else x.operands
            elif loop.symbol in early.symbols:
                found[-1][x] = early
        if isinstance(node, Let):
            early = _early(node.value, known, position, loop, context)
            known |= {} if early is None else {node.symbol: early}
    return found


def _early(
    x: Expr, known: Mapping[Symbol, Expr], position: int, loop: Loop, context: Context
) -> Expr | None:
    """`x`, of the statement at `position`, in a form that gives the same before the loop."""
    if x.may_overflow or not x.symbols <= known.keys():
        return None
    for load in (substitute(y, known) for y in x.loads):
        assert isinstance(load, Load)
        if load.container not in effects(loop).reads or not context.is_inside(load):
            return None
        for block, distance in ((loop.body[:position], 0), (loop.body, 1)):
            writes = (y for y in block_memlets(block) if y.is_write)
            found = context.dependences.between(writes, [Memlet.of(load, False)], loop)
            if any(y.distance[1] >= distance for y in found):
                return None
    return substitute(x, known)
