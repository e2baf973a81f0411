"""Takes out of innermost maps what is rarely needed and would keep them from running in vectors."""

from dataclasses import replace

from headrace.analysis.conflicts import is_straight
from headrace.expr import (
    BOOL,
    INDEX,
    ONE,
    OPS,
    TRUE,
    Apply,
    Expr,
    Symbol,
    all_of,
    equal,
    index,
    negate,
    remainder,
    subexpressions,
    where,
)
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Check,
    Container,
    For,
    Map,
    Node,
    Tasklet,
    clone,
    computed,
    effects,
    splice,
    walk,
)
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class DeferredChecks(Transformation):
    """map i: check 0.0 <= a[i]   ->   map i: if a[i] < 0.0: failure <minimum>= i;  check none

    Only tests of floats can wait: what follows a test of integers may rely on it to stay in range.
    """

    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if not effects(loop).errors or any(isinstance(x, For) for x in walk(loop.body)):
            return
        checks = [node for node in walk(loop.body) if isinstance(node, Check)]
        may_overflow = any(x.may_overflow for node in walk(loop.body) for x in computed(node))
        if may_overflow or any(x.values or not _is_of_floats(x.condition) for x in checks):
            raise Refusal("its checks must run in their place")
        failure, none = Container(context.names.fresh("failure"), INDEX), index(2**63 - 1)
        passed = Container(context.names.fresh("passed"), BOOL)
        stores = [x for x in walk(loop.body) if isinstance(x, Tasklet) and context.exposes(x)]
        if any(x.wcr for x in stores):
            raise Refusal("its updates must stop at a failed check")

        def noted(node: Node) -> Block:
            if isinstance(node, Tasklet) and node in stores:  # A failed iteration writes no more.
                return (replace(node, value=where(passed.at(), node.value, node.target)),)
            if not isinstance(node, Check):
                return (node,)
            moment = (loop.symbol - loop.start) * len(checks) + checks.index(node)
            first = where(node.condition, none, moment)
            so_far = Tasklet(passed.at(), all_of([passed.at(), node.condition]), source=node.source)
            note = Tasklet(failure.at(), first, OPS["minimum"], source=node.source)
            return (note, so_far) if stores else (note,)

        start = Alloc(passed, source=loop.source), Tasklet(passed.at(), TRUE, source=loop.source)
        body = (*(start if stores else ()), *splice(loop.body, noted))
        if not is_straight(unchecked := replace(loop, body=body)):
            raise Refusal("it would not run in vectors without its checks either")
        context.containers |= {failure.name: failure, passed.name: passed}
        culprit = where(equal(failure.at(), none), -1, remainder(failure.at(), len(checks)))
        cursor.replace(
            [
                Alloc(failure, source=loop.source),
                Tasklet(failure.at(), none, source=loop.source),
                unchecked,
                *(replace(x, condition=negate(equal(culprit, k))) for k, x in enumerate(checks)),
            ]
        )


def _is_of_floats(condition: Expr) -> bool:
    tests = (x for x in subexpressions(condition) if isinstance(x, Apply) and x.type.kind == "b")
    return all(x.operands[0].type.kind in "bf" for x in tests) and isinstance(condition, Apply)


class UnitPaces(Transformation):
    """map i: a[i * pace]   ->   if pace == 1: map i: a[i];  else: map i: a[i * pace]

    A pace is zero where an extent that data decides turns out to be one, and is broadcast.
    """

    candidates = Map
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if effects(loop).size > context.thresholds.largest_unit_pace_copy or not is_straight(loop):
            return
        loads = (load for node in walk(loop.body) for x in computed(node) for load in x.loads)
        products = (m for x in loads for i in x.operands for m in i.terms if loop.symbol in m)
        paces: dict[Symbol, Expr] = {
            x: ONE
            for factors in products
            for x in factors
            if isinstance(x, Symbol) and x in effects(loop).symbols
            if context.facts.interval(x) == (0, 1)
        }
        if paces:
            unit = clone((loop,), context.names, paces)
            are_unit = all_of(equal(x, 1) for x in paces)
            cursor.replace([Branch(are_unit, unit, (loop,), source=loop.source)])
