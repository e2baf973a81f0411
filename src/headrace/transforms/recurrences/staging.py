"""Computes the costly terms beside a recurrence ahead of it, in vectors, a block at a time.

loop i:                                   loop block:
  s[] = exp(a[i]) + 0.5 * s[]      ->       map i in this block: t[i - first] = exp(a[i])
  b[i] = s[]                                loop i in this block: s[] = t[i - first] + ...
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from headrace.analysis.recurrences import Recurrences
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
    Check,
    For,
    Let,
    Loop,
    Memlet,
    Tasklet,
    Trait,
    block_effects,
    block_memlets,
    computed,
    effects,
    holds,
    map_expressions,
)
from headrace.transforms.checks.range_checks import is_of_floats
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal
from headrace.transforms.primitives.fission import fission
from headrace.transforms.primitives.parallel import parallelize
from headrace.transforms.primitives.splitting import split
from headrace.transforms.primitives.storage import stage


def _block(cursor: Cursor[Loop]) -> int | None:
    """The usual number of iterations in a block; None if the loop does not suit staging."""
    loop, context, thresholds = cursor.node, cursor.context, cursor.context.thresholds
    if context.settings.strict or context.settings.ranks or context.machine.is_gpu:
        return None
    if holds(loop, Trait.FOR | Trait.WHILE) or effects(loop).exits or effects(loop).calls_back:
        return None
    if (value_of(loop.extent) or math.inf) <= thresholds.short_strided_loop:
        return None
    return thresholds.small_staged_block if cursor.is_in_map else thresholds.staged_block


class Staging(Policy):
    candidates = Loop
    _needs = Trait.COSTLY
    _suits_streams = False
    _is_optional = True

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        if (usual := _block(cursor)) is None:
            return
        if not any(terms := early_terms(loop, context)):
            raise Refusal("its costly terms need what earlier iterations compute")
        size = context.choose_size("block", usual)
        strips = split(context, loop, size)
        room = size if cursor.is_in_map else minimum(maximum(loop.extent, 0), size)
        ahead, strip = stage_terms(context, strips.inner, terms, room)
        new = strips.around(*ahead, strip)
        cursor.replace(context.require_gain((loop,), (new,)))


class LateStaging(Staging):
    """For costly statements that use the recurrence, and do not feed it. They follow each block."""

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        head, tail = _head_and_tail(loop, context)
        if (usual := _block(cursor)) is None or Trait.COSTLY not in block_effects(tail).traits:
            return
        size = context.choose_size("block", usual)
        strips = split(context, loop, size)
        passing, (first, last) = fission(context, strips.inner, [head, tail], size)
        new = strips.around(*passing, first, *parallelize(context, last, marks_sums=True))
        cursor.replace(context.require_gain((loop,), (new,)))


def _head_and_tail(loop: Loop, context: Context) -> tuple[Block, Block]:
    """The tail can run after the head, and carries nothing but reductions."""
    head, tail, changed = Block(), Block(), context.dependences.changed_by
    sums = Recurrences(loop, context.dependences).reductions()
    carried = changed(loop) & effects(loop).reads - sums.keys()
    for node in reversed(loop.body):
        used, rest = effects(node).reads | changed(node), block_effects(head)
        is_free = used.isdisjoint(carried | rest.writes) and changed(node).isdisjoint(rest.reads)
        if isinstance(node, Let):
            is_free &= node.symbol not in rest.symbols
        elif isinstance(node, Check):
            is_free &= is_of_floats(node.condition)
        if is_free and isinstance(node, Let | Check | Tasklet | Branch):
            tail = node, *tail
        else:
            head = node, *head
    return head, tail


def stage_terms(
    context: Context, strip: For, terms: Sequence[Mapping[Expr, Expr]], room: Expr | int
) -> tuple[Block, For]:
    """The nodes that compute `early_terms` of its first statements, and the loop after those."""
    ahead, body, staged = Block(), list(strip.body), dict[Expr, Expr]()
    for k, own in enumerate(terms):
        for term in (x for x in own.values() if x not in staged):
            array, nodes = stage(context, "ahead", [strip], term, shape=(index(room),))
            staged[term], ahead = array.at(strip.symbol - strip.start), ahead + nodes
        body[k] = map_expressions(body[k], replacing({x: staged[y] for x, y in own.items()}))
    return ahead, replace(strip, body=tuple(body))


def early_terms(loop: For, context: Context) -> list[dict[Expr, Expr]]:
    """For each statement, its largest costly terms that can come early, with `Let`s written out."""
    context.facts.enter(loop)
    known: dict[Symbol, Expr] = {x: x for x in (loop.symbol, *effects(loop).symbols)}
    found: list[dict[Expr, Expr]] = []
    for position, node in enumerate(loop.body):
        found.append({})
        pending = list(computed(node)) if isinstance(node, Tasklet | Let | Branch | Check) else []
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
    x: Expr, known: Mapping[Symbol, Expr], position: int, loop: For, context: Context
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
