"""Marks innermost maps as vector loops, and keeps each level's reductions in registers."""

from dataclasses import replace

from headrace.analysis.conflicts import (
    conflicted,
    fixed_targets,
    is_straight,
    obstacle_to_vectors,
    updates,
)
from headrace.expr import (
    OPS,
    ZERO,
    Load,
    Op,
    floor_divide,
    is_op,
    minimum,
    neutral,
    value_of,
)
from headrace.ir import (
    Alloc,
    Block,
    Container,
    Map,
    Node,
    Schedule,
    Tasklet,
    walk,
    with_blocks,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.reductions import accumulators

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

    def apply(self, cursor: Cursor) -> None:
        loop, names = cursor.node, cursor.context.names
        assert isinstance(loop, Map)
        length = cursor.context.thresholds.sum_block
        if not is_straight(loop) or (value_of(loop.extent) or length + 1) <= length:
            return
        targets = _fixed(loop, cursor.context)
        if any(accumulators.is_inexact_sum(op, x.type) for x, op in targets.items()):
            block = names.symbol("block")
            start = loop.start + block * length
            inner = replace(loop, start=start, stop=minimum(start + length, loop.stop))
            count = floor_divide(loop.extent + length - 1, length)
            cursor.replace([Map(block, ZERO, count, (inner,), source=loop.source)])


class LocalAccumulators(Transformation):
    """map i: s <add>= a[i]   ->   own = 0;  map i: own <add>= a[i];  s <add>= own"""

    candidates = Map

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
            own = Container(context.names.fresh(target.container), type)
            private[target] = own.at()
            start = Tasklet(own.at(), neutral(op, type), source=loop.source)
            before += Alloc(own, source=loop.source), start
            after += accumulators.written_back(loop, target, own.at(), op)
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

    def visit(node: Node) -> Node:
        if isinstance(node, Tasklet) and node.target in counts:
            return replace(node, wcr=OPS["add"])
        return with_blocks(node, (map(visit, inner) for inner in node.blocks))

    return tuple(map(visit, block))


class VectorLoops(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if loop.schedule not in (Schedule.DEFAULT, Schedule.ONE_THREAD) or any(
            isinstance(x, Map) for x in walk(loop.body)
        ):
            return
        if reason := obstacle_to_vectors(loop, context.dependences):
            raise Refusal(reason)
        if any(target.operands for target in _fixed(loop, context)):
            raise Refusal("its reductions are not in registers")
        cursor.replace([replace(loop, schedule=Schedule.VECTOR)])
