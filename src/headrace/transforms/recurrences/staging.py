"""Computes the costly terms beside a recurrence ahead of it, in vectors, a block at a time.

loop i:                                   loop block:
  s[] = exp(a[i]) + 0.5 * s[]      ->       map i in this block: t[i - first] = exp(a[i])
  b[i] = s[]                                loop i in this block: s[] = t[i - first] + ...
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from headrace.analysis.early import early_terms
from headrace.analysis.reals import is_of_floats
from headrace.analysis.recurrences import Recurrences
from headrace.expr import Expr, index, maximum, minimum, replacing, value_of
from headrace.ir import (
    Block,
    Branch,
    Check,
    For,
    Let,
    Loop,
    Tasklet,
    Trait,
    block_effects,
    effects,
    holds,
    map_expressions,
)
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
    if (value_of(loop.extent) or math.inf) < thresholds.shortest_staged_loop:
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
        if not any(terms := early_terms(loop, context.dependences)):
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
