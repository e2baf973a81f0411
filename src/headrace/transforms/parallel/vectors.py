"""Marks innermost maps as vector loops, and keeps each level's reductions in registers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from headrace.analysis.conflicts import conflicted, fixed_targets, is_straight, updates
from headrace.expr import (
    BOOL,
    FLOAT32,
    FLOAT64,
    OPS,
    Const,
    Load,
    Op,
    apply,
    cast,
    is_op,
    neutral,
    type_of,
    value_of,
    where,
)
from headrace.ir import Block, Let, Map, Node, Schedule, Tasklet, Trait, holds, splice, walk
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal, Transformation
from headrace.transforms.primitives import accumulators
from headrace.transforms.primitives.parallel import vectorize
from headrace.transforms.primitives.splitting import split
from headrace.transforms.primitives.storage import scalar

_LARGEST_COUNTING_STEP = 256


def _fixed(loop: Map, context: Context, proves: bool = False) -> dict[Load, Op]:
    found: dict[Load, Op] = {}
    for name in conflicted(loop, context.dependences):
        found |= fixed_targets(loop, name, context.is_inside if proves else None) or {}
    return found


class BlockedSums(Transformation):
    """map i: s <add>= a[i]   ->   map block: map i in this block: s <add>= a[i]"""

    candidates = Map
    inner_first = True
    _needs = Trait.UPDATE

    def apply(self, cursor: Cursor[Map]) -> None:
        loop = cursor.node
        length = cursor.context.thresholds.sum_block
        if not is_straight(loop) or (value_of(loop.extent) or length + 1) <= length:
            return
        targets = _fixed(loop, cursor.context)
        if any(accumulators.is_inexact_sum(op, x.type) for x, op in targets.items()):
            strips = split(cursor.context, loop, length)
            cursor.replace([strips.around(strips.inner)])


class LocalAccumulators(Transformation):
    """map i: s <add>= a[i]   ->   own = 0;  map i: own <add>= a[i];  s <add>= own"""

    candidates = Map
    _needs = Trait.UPDATE

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        before: list[Node] = []
        after: list[Node] = []
        private: dict[Load, Load] = {}
        for target, op in self._targets(loop, context).items():
            type = accumulators.widened(op, target.type)
            if is_straight(loop):  # The terms' own type gives the most lanes.
                terms = [x.value for x in updates(loop, target.container)]
                types = {(x.operands[0] if is_op(x, "narrow") else x).type for x in terms}
                is_single = (
                    len(types) == 1 and accumulators.widened(op, narrow := types.pop()) is type
                )
                type = narrow if is_single and narrow.size >= 4 else target.type
            private[target], start = scalar(
                context, target.container, neutral(op, type), loop.source
            )
            before += start
            after += accumulators.written_back(loop, target, private[target], op)
        if private:
            body = accumulators.retargeted(loop.body, private.get)
            block: Block = (replace(loop, body=body),)
            for own in private.values() if is_straight(loop) else ():
                block = _with_cheaper_updates(block, own, context)
            cursor.replace([*before, *block, *after])

    def _targets(self, loop: Map, context: Context) -> dict[Load, Op]:
        return _fixed(loop, context)


class ConditionalAccumulators(LocalAccumulators):
    """For an element that is updated under a condition. Threads would hide that it exists."""

    _needs = Trait.UPDATE | Trait.BRANCH

    def _targets(self, loop: Map, context: Context) -> dict[Load, Op]:
        plain = _fixed(loop, context)
        return {x: op for x, op in _fixed(loop, context, proves=True).items() if x not in plain}


def _with_cheaper_updates(block: Block, own: Load, context: Context) -> Block:
    """For an accumulator that starts at its identity."""
    steps = [x for x in walk(block) if isinstance(x, Tasklet) and x.target is own]
    op, source, new = steps[0].wcr, steps[0].source, dict[Node, Block]()
    if op is OPS["checked_add"]:  # A count in small steps cannot overflow in one loop.
        ends = (end for x in steps for end in context.facts.interval(x.value))
        if max(map(abs, ends)) <= _LARGEST_COUNTING_STEP:
            new = {x: (replace(x, wcr=OPS["add"]),) for x in steps}
    elif op in (OPS["maximum"], OPS["minimum"]) and own.type in (FLOAT32, FLOAT64):
        # Without the NaNs, each step is one instruction, and so the next need not wait long.
        flag = type_of(np.dtype(f"i{own.type.size}"))
        met, declaration = scalar(context, "met_nan", Const(0, flag), source)
        for x in steps:
            term = context.names.symbol("term", own.type)
            new[x] = (
                Let(term, x.value, source=x.source),
                replace(x, value=term, wcr=OPS[f"python_{op.name[:3]}"]),
                Tasklet(met, cast(apply("isnan", term), flag), OPS["bitwise_or"], source=x.source),
            )
        result = where(cast(met, BOOL), Const(math.nan, own.type), own)
        block = *declaration, *block, Tasklet(own, result, source=source)
    return splice(block, lambda x: new.get(x, (x,)))


class VectorLoops(Policy):
    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        if loop.schedule not in (Schedule.DEFAULT, Schedule.ONE_THREAD) or holds(loop, Trait.MAP):
            return
        vector = vectorize(context, loop)
        if any(target.operands for target in _fixed(loop, context)):
            raise Refusal("its reductions are not in registers")
        cursor.replace([vector])


_WIDTHS = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Vectorization(Transformation):
    """Asks that an innermost map run in vectors of `width` lanes.

    map i: b[i] = a[i] * 2     ->     map i (width 4): b[i] = a[i] * 2

    The map stays whole, so threads still divide it. The target deals with the last few iterations.
    """

    width: int = 4

    candidates = Map

    def _check_options(self) -> None:
        if type(self.width) is not int or self.width not in _WIDTHS:
            raise ValueError(f"width must be a power of two from 2 to 64, not {self.width!r}")

    def apply(self, cursor: Cursor[Map]) -> None:
        loop = cursor.node
        if loop.width == self.width:
            raise Refusal("it has that width already")
        cursor.replace([vectorize(cursor.context, loop, self.width)])
