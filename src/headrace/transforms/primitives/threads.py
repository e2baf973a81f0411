"""Divides a map into parts for threads, each with its own accumulators, copies and streams."""

from dataclasses import replace
from functools import partial

from headrace.analysis import work
from headrace.analysis.conflicts import conflicted, fixed_targets
from headrace.analysis.workload import has_uneven_work
from headrace.expr import (
    FLOAT64,
    INDEX,
    ZERO,
    Const,
    Expr,
    Load,
    Op,
    Symbol,
    apply,
    cast,
    floor_divide,
    index,
    less,
    maximum,
    minimum,
    neutral,
    remainder,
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
    Map,
    Node,
    Schedule,
    Storage,
    Tasklet,
    clone,
    effects,
    elementwise,
    memlets,
    rectangle,
)
from headrace.transforms.core.base import Context
from headrace.transforms.primitives import accumulators, sharing
from headrace.transforms.primitives.splitting import share
from headrace.transforms.primitives.storage import scalar

THREAD_COUNT = Symbol("%threads")


def parts_worth(total: Expr, overhead: Expr) -> Expr:
    """How many parts `total` work pays for, if each costs `overhead`."""
    return cast(apply("minimum", apply("divide", total, overhead), Const(2**20, FLOAT64)), INDEX)


def work_per_part(context: Context) -> Expr:
    usual = context.thresholds.work_per_part
    return Const(context.choose("work per part", usual, usual / 4, usual * 4), FLOAT64)


def divide(context: Context, loop: Map) -> Block:
    nodes = _Division(loop, context).nodes()
    context.record("divide", loop)
    return nodes


class _Division:
    def __init__(self, loop: Map, context: Context) -> None:
        self.loop, self.context, self.source = loop, context, loop.source
        self.parts, self.part = context.names.symbol("parts"), context.names.symbol("part")
        self.scalars: dict[Load, Op] = {}
        self.arrays: list[tuple[Container, Op]] = []
        for name in conflicted(loop, context.dependences):
            if targets := fixed_targets(loop, name):
                self.scalars |= targets
                continue
            ops = {x.wcr for x in memlets(loop) if x.container == name}
            if len(ops) == 1 and isinstance(op := ops.pop(), Op):
                self.arrays.append((context.containers[name], op))
            else:
                least = context.thresholds.work_per_atomic
                self.loop = loop = sharing.with_atomics(loop, context.containers[name], least)
        is_plain = not (effects(loop).resolves_conflicts or effects(loop).errors)
        inner = rectangle(loop)[0][1:] if is_plain else []
        self.inner = inner[0] if inner else None  # The next dimension, if it can be divided too.
        # The nodes before the threads, at the start and end of each part, and after the threads.
        self.before: list[Node] = []
        self.opening: list[Node] = []
        self.closing: list[Node] = []
        self.after: list[Node] = []

    def nodes(self) -> Block:
        loop, source, names = self.loop, self.source, self.context.names
        private = {target: self._private_scalar(target, op) for target, op in self.scalars.items()}
        copies = {array.name: self._private_array(array, op) for array, op in self.arrays}

        def target(old: Load) -> Load | None:
            if old.container in copies:
                return copies[old.container].at(self.part, *old.operands)
            return private.get(old)

        opening, shared, closing = sharing.with_own_streams(loop, self.context)
        own = self._own_share(replace(loop, body=accumulators.retargeted(shared.body, target)))
        is_uneven = has_uneven_work(loop)
        schedule = Schedule.BALANCED_THREADS if is_uneven else Schedule.THREADS
        body = (*self.opening, *opening, own, *closing, *self.closing)
        parts = Map(self.part, ZERO, self.parts, body, schedule, source=source)
        threaded = *self.before, parts, *self.after
        count = self._count(is_uneven)
        if not copies:
            return count, *threaded
        (alone,) = clone((replace(loop, schedule=Schedule.ONE_THREAD),), names, {})
        return count, Branch(less(1, self.parts), threaded, (alone,), source=source)

    def _count(self, is_uneven: bool) -> Let:
        thresholds, many = self.context.thresholds, self.context.thresholds.many_sum_parts
        worthwhile = parts_worth(work(self.loop), work_per_part(self.context))
        for array, _ in self.arrays:
            copying = cast(array.size * thresholds.work_per_private_element + 1, FLOAT64)
            worthwhile = minimum(worthwhile, parts_worth(work(self.loop), copying))
        if self.arrays:
            wanted = minimum(THREAD_COUNT, worthwhile)
        elif any(accumulators.is_inexact_sum(op, x.type) for x, op in self.scalars.items()):
            few = where(less(worthwhile, 2), 1, thresholds.few_sum_parts)
            wanted = where(less(worthwhile, many), few, many)
        else:
            wanted = THREAD_COUNT * (thresholds.uneven_parts_per_thread if is_uneven else 1)
            wanted = minimum(wanted, worthwhile)
        if self.scalars:
            wanted = minimum(wanted, many)
        most = self.loop.extent if self.inner is None else self.loop.extent * self.inner.extent
        return Let(self.parts, maximum(minimum(wanted, most), 1), source=self.source)

    def _own_share(self, loop: For) -> For:
        """The part's iterations. With more parts than rows, it gets a piece of one row."""
        if self.inner is None:
            return self._piece(loop, self.part, self.parts)
        rows = maximum(minimum(self.parts, loop.extent), 1)
        row, piece = remainder(self.part, rows), floor_divide(self.part, rows)
        pieces = floor_divide(self.parts - row - 1, rows) + 1
        inner = self._piece(self.inner, piece, pieces)
        return self._piece(replace(loop, body=(inner,)), row, rows)

    def _piece(self, loop: For, number: Expr, count: Expr) -> For:
        bounds, piece = share(self.context, loop, number, count)
        self.opening += bounds
        return piece

    def _private_scalar(self, target: Load, op: Op) -> Load:
        context, source, type = self.context, self.source, accumulators.widened(op, target.type)
        own, opening = scalar(context, target.container, neutral(op, type), source)
        total, start = scalar(context, target.container, neutral(op, type), source)
        results = context.allocate("partial", type, (index(context.thresholds.many_sum_parts),))
        self.before.append(Alloc(replace(results, storage=Storage.REGISTER), source=source))
        self.opening += opening
        self.closing.append(Tasklet(results.at(self.part), own, source=source))
        part = context.names.symbol("part")
        add = Tasklet(total, results.at(part), op, source=source)
        self.after += *start, Loop(part, ZERO, self.parts, (add,), source=source)
        self.after += accumulators.written_back(self.loop, target, total, op)
        return own

    def _private_array(self, array: Container, op: Op) -> Container:
        names, source, shape = self.context.names, self.source, array.shape
        # Padding keeps the parts of different threads off each other's cache lines.
        padding = self.context.machine.line_bytes // 4
        padded = [n + padding if d == array.order[0] else n for d, n in enumerate(shape)]
        order, part = (0, *(d + 1 for d in array.order)), names.symbol("part")
        copies = self.context.allocate(array.name, array.type, (self.parts, *padded), order)
        own, each = partial(copies.at, self.part), partial(copies.at, part)
        nothing = neutral(op, array.type)
        self.before.append(Alloc(copies, source=source))
        self.opening += elementwise(names, shape, own, lambda *_: nothing, source, array.order)
        merge = elementwise(names, shape, array.at, each, source, array.order, op)
        self.after.append(Loop(part, ZERO, self.parts, merge, source=source))
        return copies
