"""Turns a loop into a map when its iterations meet only in reductions.

loop i in 0:n:                     map i in 0:n:
  b[i] = a[i] * 2                    b[i] = a[i] * 2
  s[] = s[] + a[i]         ->        s[] <add>= a[i]
  last[] = i                       if 0 < n: last[] = n - 1
"""

from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from headrace.analysis.signs import is_never_negative
from headrace.expr import (
    FLOAT16,
    FLOAT64,
    OPS,
    Expr,
    Op,
    OrderedSum,
    less,
    regrouped,
    split_update,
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
    Tasklet,
    computed,
    effects,
    replace_symbols,
    splice,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation


class LoopToMap(Transformation):
    candidates = Loop
    inner_first = True
    _marks_sums: ClassVar[bool] = False

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Loop)
        if effects(loop).exits:
            raise Refusal("the loop can end early")
        if effects(loop).calls_back:
            raise Refusal("the loop calls into Python, or native code with hidden state")
        last = _last_values(loop, context)
        body = tuple(node for node in loop.body if node not in last)
        reductions, conflicted = _reductions(replace(loop, body=body), context), set()
        for dependence in context.dependences.carried(replace(loop, body=body)):
            if dependence.first.container not in reductions:
                raise Refusal(f"it carries a{'n' * (dependence.kind != 'flow')} {dependence}")
            conflicted.add(dependence.first.container)
        resolved: dict[Node, Block] = {}
        for name in conflicted:
            resolved |= _resolved(reductions[name], self._marks_sums, context)
        body = splice(body, lambda node: resolved.get(node, (node,)))
        nodes: list[Node] = [Map(loop.symbol, loop.start, loop.stop, body, source=loop.source)]
        if last:
            stores = replace_symbols(last, {loop.symbol: loop.stop - 1})
            nodes.append(Branch(less(loop.start, loop.stop), stores, source=loop.source))
        cursor.replace(nodes)


class LoopToMapWithOrderedSums(LoopToMap):
    """For a pipeline in which `GuardSums` follows."""

    _marks_sums = True
    _noted_as = "LoopToMap"


def _last_values(loop: Loop, context: Context) -> list[Node]:
    """Stores to scalars where only the last counts, and that need nothing from the body."""
    seen, found = effects(loop), []
    for node in loop.body:
        if isinstance(node, Tasklet) and not (node.wcr or node.target.operands or node.value.loads):
            name = node.target.container
            is_only_use = sum(effects(other).touches(name) for other in loop.body) == 1
            is_closed = node.value.symbols <= seen.symbols | {loop.symbol}
            if (
                is_only_use
                and is_closed
                and name in seen.writes
                and not context.dependences.is_shared(name)
                and not (seen.errors and context.exposes(node))
            ):
                found.append(node)
    return list(found)


def _reductions(loop: Loop, context: Context) -> dict[str, dict[Tasklet, Tasklet]]:
    """The containers that are only ever updated by one operation, and those updates as such."""
    updates: dict[str, dict[Tasklet, Tasklet]] = {}
    excluded: set[str] = set()
    strict = context.settings.strict
    for node in walk(loop.body):
        update = None
        if isinstance(node, Tasklet):
            with suppress(Refusal):
                update = as_update(node, loop, strict)
        if isinstance(node, Tasklet) and update:
            updates.setdefault(update.target.container, {})[node] = update
            excluded |= effects(update).reads
        elif node.BLOCKS:
            excluded.update(load.container for x in computed(node) for load in x.loads)
        else:
            excluded |= effects(node).reads | effects(node).writes
    return {
        name: found
        for name, found in updates.items()
        if name not in excluded
        and not context.dependences.is_shared(name)
        and len({update.wcr for update in found.values()}) == 1
    }


def as_update(node: Tasklet, loop: For | None, strict: bool, keeps_clocks: bool = True) -> Tasklet:
    """The tasklet as a write that `loop` may make in any order."""
    if isinstance(node.wcr, Op):
        return replace(node, wcr=OPS[node.wcr.name])
    if node.wcr:
        raise Refusal("its resolution may depend on the order that a loop gives")
    type, is_update = node.target.type, node.target in node.value.loads
    if not is_update or (found := split_update(node.value, node.target)) is None:
        raise Refusal("it is not one associative operation on the old value")
    op, term = found[0], regrouped(*found)
    if type is FLOAT16:
        raise Refusal("half precision rounds too much to be reordered")
    if type.is_inexact and op.name == "multiply":
        raise Refusal("a product could overflow in another order")
    if type.is_inexact and op.name == "add":
        if strict:
            raise Refusal("strict=True keeps the order of a sum")
        is_count = value_of(term) in (1, -1) and any(_varies(i, loop) for i in node.target.operands)
        if keeps_clocks and not (is_count or _varies(term, loop)):
            raise Refusal("a sum of equal steps is a clock, whose exact value may be compared")
    return replace(node, wcr=op, value=term)


def _varies(x: Expr, loop: For | None) -> bool:
    """Whether it may differ from one iteration to the next."""
    if loop is None:
        return bool(x.loads)
    moving, fixed = {loop.symbol}, effects(loop).reads - effects(loop).writes

    def moves(y: Expr) -> bool:
        return not (moving.isdisjoint(y.symbols) and all(z.container in fixed for z in y.loads))

    for node in walk(loop.body):
        if isinstance(node, Let) and moves(node.value):
            moving.add(node.symbol)
    return moves(x)


def _resolved(updates: dict[Tasklet, Tasklet], marks: bool, context: Context) -> dict[Node, Block]:
    """What takes the place of each update of one container."""
    target, op = next((x.target, x.wcr) for x in updates.values())
    is_sum = op is OPS["add"] and target.type.is_inexact
    is_written = any(old.wcr is not op for old in updates)
    # Without cancellation, every order gives the same sum but for its last bits.
    if not (marks and is_sum and is_written) or (
        target.type is FLOAT64 and is_never_negative(target, context.graph)
    ):
        return {old: (new,) for old, new in updates.items()}
    mark = OrderedSum()

    def terms(old: Tasklet) -> tuple[Expr, ...]:
        found = None if old.wcr else split_update(old.value, old.target)
        return found[1] if found else (old.value,)

    return {old: tuple(replace(old, value=x, wcr=mark) for x in terms(old)) for old in updates}
