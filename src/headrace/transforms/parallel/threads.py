"""Divides each outermost map into parts for threads, if its work at run time is worth it.

map i in 0:n:              let parts = ...
  s[] <add>= a[i]    ->    map part in 0:parts (threads):
                             partial[part] = the sum over this part of 0:n
                           loop part in 0:parts: s[] <add>= partial[part]
"""

from dataclasses import replace

from headrace.analysis import work
from headrace.analysis.conflicts import conflicted, fixed_targets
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
    value_of,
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
    Region,
    Schedule,
    Storage,
    Tasklet,
    While,
    clone,
    effects,
    memlets,
    nest,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.parallel import sharing
from headrace.transforms.reductions import accumulators

THREAD_COUNT = Symbol("%threads")


def is_inside_threads(cursor: Cursor) -> bool:
    return any(isinstance(x, Map) and x.schedule is not Schedule.DEFAULT for x in cursor.ancestors)


def parts_worth(total: Expr, context: Context, overhead: Expr | None = None) -> Expr:
    """How many parts `total` work pays for, if each costs `overhead` or a thread's start."""
    quotient = apply(
        "divide",
        total,
        Const(context.thresholds.work_per_part, FLOAT64) if overhead is None else overhead,
    )
    return cast(apply("minimum", quotient, Const(2**20, FLOAT64)), INDEX)


class Threading(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if is_inside_threads(cursor) or loop.schedule is not Schedule.DEFAULT:
            return
        least = 2 * context.thresholds.work_per_part
        if (value_of(work(loop)) or least) < least:
            raise Refusal("it has too little work")
        label, total, source = context.names.fresh("threaded"), work(loop), loop.source
        divided: Node = Region(label, _Division(loop, context).nodes(), total, source=source)
        if sum(isinstance(x, For | While) for x in cursor.ancestors) > 1:
            # Deep in a nest it is often short, and then even one part costs too much to set up.
            (plain,) = clone((replace(loop, schedule=Schedule.ONE_THREAD),), context.names, {})
            is_short = apply("less", total, Const(least, FLOAT64))
            divided = Branch(is_short, (plain,), (divided,), source=source)
        cursor.replace([divided])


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
        first, *others = loop.body
        is_plain = not (others or effects(loop).resolves_conflicts or effects(loop).errors)
        self.inner: Map | None = None  # The next dimension, if it can be divided too.
        if (
            is_plain
            and isinstance(first, Map)
            and loop.symbol not in first.extent.symbols | first.start.symbols
        ):
            self.inner = first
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
            return (
                copies[old.container].at(self.part, *old.operands)
                if old.container in copies
                else private.get(old)
            )

        opening, shared, closing = sharing.with_own_streams(loop, self.context)
        own = self._own_share(replace(loop, body=accumulators.retargeted(shared.body, target)))
        is_uneven = _is_uneven(loop)
        schedule = Schedule.BALANCED_THREADS if is_uneven else Schedule.THREADS
        body = (*self.opening, *opening, own, *closing, *self.closing)
        threaded = (
            *self.before,
            Map(self.part, ZERO, self.parts, body, schedule, source=source),
            *self.after,
        )
        count = self._count(is_uneven)
        if not copies:
            return count, *threaded
        (alone,) = clone((replace(loop, schedule=Schedule.ONE_THREAD),), names, {})
        return count, Branch(less(1, self.parts), threaded, (alone,), source=source)

    def _count(self, is_uneven: bool) -> Let:
        thresholds, many = self.context.thresholds, self.context.thresholds.many_sum_parts
        worthwhile = parts_worth(work(self.loop), self.context)
        for array, _ in self.arrays:
            copying = cast(array.size * thresholds.work_per_private_element + 1, FLOAT64)
            worthwhile = minimum(worthwhile, parts_worth(work(self.loop), self.context, copying))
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

    def _own_share(self, loop: Map) -> Map:
        """The part's iterations. With more parts than rows, it gets a piece of one row."""
        if self.inner is None:
            return self._piece(loop, self.part, self.parts)
        rows = maximum(minimum(self.parts, loop.extent), 1)
        row, piece = remainder(self.part, rows), floor_divide(self.part, rows)
        pieces = floor_divide(self.parts - row - 1, rows) + 1
        inner = self._piece(self.inner, piece, pieces)
        return self._piece(replace(loop, body=(inner,)), row, rows)

    def _piece(self, loop: Map, number: Expr, count: Expr) -> Map:
        ends = self.context.names.symbol("first"), self.context.names.symbol("last")
        for k, end in enumerate(ends):
            value = loop.start + floor_divide(loop.extent * (number + k), count)
            self.opening.append(Let(end, value, source=self.source))
        return replace(loop, start=ends[0], stop=ends[1])

    def _private_scalar(self, target: Load, op: Op) -> Load:
        names, source, type = self.context.names, self.source, accumulators.widened(op, target.type)
        own, total = (Container(names.fresh(target.container), type) for _ in range(2))
        shape = (index(self.context.thresholds.many_sum_parts),)
        partial = Container(names.fresh("partial"), type, shape, (0,), storage=Storage.REGISTER)
        self.before.append(Alloc(partial, source=source))
        for nodes, container in ((self.opening, own), (self.after, total)):
            nodes.append(Alloc(container, source=source))
            nodes.append(Tasklet(container.at(), neutral(op, type), source=source))
        self.closing.append(Tasklet(partial.at(self.part), own.at(), source=source))
        part = names.symbol("part")
        add = Tasklet(total.at(), partial.at(part), op, source=source)
        self.after.append(Loop(part, ZERO, self.parts, (add,), source=source))
        self.after += accumulators.written_back(self.loop, target, total.at(), op)
        return own.at()

    def _private_array(self, array: Container, op: Op) -> Container:
        names, source = self.context.names, self.source
        order = (0, *(d + 1 for d in array.order))
        # Padding keeps the parts of different threads off each other's cache lines.
        padded = [n + 16 * (d == array.order[0]) for d, n in enumerate(array.shape)]
        copy = Container(names.fresh(array.name), array.type, (self.parts, *padded), order)
        self.context.containers[copy.name] = copy
        self.before.append(Alloc(copy, source=source))
        at = names.indices(len(array.shape))
        clear = Tasklet(copy.at(self.part, *at), neutral(op, array.type), source=source)
        self.opening += nest(at, array.shape, [clear], source, array.order)
        at, part = names.indices(len(array.shape)), names.symbol("part")
        add = Tasklet(array.at(*at), copy.at(part, *at), op, source=source)
        merge = nest(at, array.shape, [add], source, array.order)
        self.after.append(Loop(part, ZERO, self.parts, merge, source=source))
        return copy


def _is_uneven(loop: Map) -> bool:
    """Whether some iterations may take far longer than others."""
    outside = effects(loop).symbols
    return any(
        isinstance(node, While | Region)
        or (isinstance(node, For) and not node.extent.symbols <= outside)
        or (
            isinstance(node, Branch)
            and any(isinstance(x, For) for x in walk(node.then + node.otherwise))
        )
        for node in walk(loop.body)
    )
