"""Marks innermost maps as vector loops, and keeps each level's reductions in registers."""

from dataclasses import replace

from headrace.analysis.conflicts import (
    conflicted,
    fixed_targets,
    is_straight,
    updates,
)
from headrace.expr import (
    OPS,
    Load,
    Op,
    is_op,
    neutral,
    value_of,
)
from headrace.ir import (
    Block,
    Map,
    Node,
    Schedule,
    Tasklet,
    Trait,
    holds,
    splice,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal, Transformation
from headrace.transforms.primitives import accumulators
from headrace.transforms.primitives.parallel import vectorize
from headrace.transforms.primitives.splitting import split
from headrace.transforms.primitives.storage import scalar

_LARGEST_COUNTING_STEP = 256


def _fixed(loop: Map, context: Context) -> dict[Load, Op]:
    found: dict[Load, Op] = {}
    for name in conflicted(loop, context.dependences):
        found |= fixed_targets(loop, name) or {}
    return found


class BlockedSums(Transformation):
    """map i: s <add>= a[i]   ->   map block: map i in this block: s <add>= a[i]"""

    candidates = Map
    inner_first = True
    _needs = Trait.UPDATE

    def apply(self, cursor: Cursor) -> None:
        loop = cursor.node
        assert isinstance(loop, Map)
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

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        before: list[Node] = []
        after: list[Node] = []
        private: dict[Load, Load] = {}
        for target, op in _fixed(loop, context).items():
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
            body = (
                _with_plain_counts(body, set(private.values()), context)
                if is_straight(loop)
                else body
            )
            cursor.replace([*before, replace(loop, body=body), *after])


def _with_plain_counts(block: Block, own: set[Load], context: Context) -> Block:
    """A Python integer that starts at zero and takes small steps cannot overflow in one loop."""
    steps: dict[Load, list[Tasklet]] = {}
    for node in walk(block):
        if isinstance(node, Tasklet) and node.target in own and node.wcr is OPS["checked_add"]:
            steps.setdefault(node.target, []).append(node)
    counts = {
        target
        for target, nodes in steps.items()
        if all(
            max(map(abs, context.facts.interval(x.value))) <= _LARGEST_COUNTING_STEP for x in nodes
        )
    }

    plain = {x: replace(x, wcr=OPS["add"]) for target in counts for x in steps[target]}
    return splice(block, lambda x: (plain.get(x, x) if isinstance(x, Tasklet) else x,))


class VectorLoops(Policy):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if loop.schedule not in (Schedule.DEFAULT, Schedule.ONE_THREAD) or holds(loop, Trait.MAP):
            return
        vector = vectorize(context, loop)
        if any(target.operands for target in _fixed(loop, context)):
            raise Refusal("its reductions are not in registers")
        cursor.replace([vector])
