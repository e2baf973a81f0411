"""Fuses loops with a shift: the stages of a sweep follow each other across the grid.

Along each axis a thread takes a band, in two phases: first all that depends on nothing outside the
band, which narrows from stage to stage, and then the wedge that is left at its seam.

        top                         bottom
         |  first stage               |
         |/  second stage           \\|/
         |//  the next time step   \\\\|//
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from headrace.analysis.skew import Shift
from headrace.expr import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Load,
    Symbol,
    all_of,
    at_most,
    equal,
    floor_divide,
    index,
    less,
    maximum,
    minimum,
    product,
    remainder,
    value_of,
    where,
)
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    Let,
    Loop,
    Map,
    Node,
    Schedule,
    block_memlets,
    replace_elements,
    replace_symbols,
)
from headrace.transforms.core.base import Context
from headrace.transforms.primitives.splitting import ceiling
from headrace.transforms.primitives.threads import THREAD_COUNT, parts_worth, work_per_part

_FARTHEST_ROW = 16


@dataclass(frozen=True)
class Stage:
    loops: tuple[Map, ...]  # One for each axis that is swept. All stages share their variables.
    body: Block
    condition: Expr = TRUE  # On the time step alone.


@dataclass
class SweptAxis:
    whole: Map  # It covers the ranges of all stages.
    shifts: Sequence[Shift]
    per_step: Shift = field(default_factory=Shift)  # What each further time step adds to them.
    chunk: Expr = ONE  # The rows that a stage takes at a time.

    def width(self, depth: Expr) -> Expr:
        """Of a band: enough that the wedges at its two ends share nothing."""
        lag, inset, reach = (max(x) for x in zip(*self.shifts, strict=True))
        reach = max(reach, self.per_step.reach)
        return (depth - 1) * self.per_step.wedge + index(lag + inset + 2 * reach + 1)


def row_offsets(stages: Sequence[Stage], container: Container) -> list[tuple[int, int]] | None:
    """For each access, its stage's number, and how far its slowest index is from that one's row."""
    found = []
    for number, stage in enumerate(stages):
        for memlet in block_memlets(stage.body):
            if memlet.container == container.name:
                row = memlet.indices[container.order[0]] if memlet.indices else None
                offset = None if row is None else value_of(row - stage.loops[0].symbol)
                if offset is None or abs(offset) > _FARTHEST_ROW:
                    return None
                found.append((number, offset))
    return found


class _Bands:
    """The division of one axis."""

    def __init__(self, axis: SweptAxis, context: Context) -> None:
        self.axis, self.source = axis, axis.whole.source
        symbols = map(context.names.symbol, ("bands", "phase", "band", "top", "bottom", "front"))
        self.count, self.phase, self.number, self.top, self.bottom, self.front = symbols
        self.chunks = context.names.symbol("chunk")

    def phases(self, body: Block) -> Loop:
        has_wedges = any(x.wedge for x in (*self.axis.shifts, self.axis.per_step))
        return Loop(self.phase, ZERO, minimum(self.count, 1 + has_wedges), body, source=self.source)

    def edges(self, width: Expr) -> Block:
        """The outermost seams lie outside the range, so that they need no wedges."""
        whole, lets = self.axis.whole, []
        for number, edge in enumerate((self.top, self.bottom)):
            seam = self.number + number
            inner = whole.start + floor_divide(whole.extent * seam, self.count)
            outer = maximum(whole.stop, whole.start) + width if number else whole.start - width
            is_outer = equal(seam, self.count if number else ZERO)
            lets.append(Let(edge, where(is_outer, outer, inner), source=self.source))
        return tuple(lets)

    def advancing(self, depth: Expr, body: Block) -> Loop:
        axis, more = self.axis, depth - 1
        last_lag = max(x.lag for x in axis.shifts) + more * axis.per_step.lag
        wedge = max(x.wedge for x in axis.shifts) + more * axis.per_step.wedge
        start = maximum(self.top, axis.whole.start)
        stop = where(equal(self.phase, 0), self.bottom, self.top + wedge)
        stop = minimum(stop, axis.whole.stop + last_lag)
        if axis.chunk is ONE:
            return Loop(self.front, start, stop, body, source=self.source)
        front = Let(self.front, start + self.chunks * axis.chunk, source=self.source)
        count = ceiling(stop - start, axis.chunk)
        return Loop(self.chunks, ZERO, count, (front, *body), source=self.source)

    def part(self, number: int, loop: Map, step: Expr) -> tuple[Expr, Expr, Expr]:
        """Where a stage is, and its range in this band, `step` time steps into the sweep."""
        shift, per_step = self.axis.shifts[number], self.axis.per_step
        lag, inset = step * per_step.lag + shift.lag, step * per_step.inset + shift.inset
        in_band = equal(self.phase, 0)
        low = maximum(where(in_band, self.top + inset, self.top - lag), loop.start)
        high = minimum(where(in_band, self.bottom - lag, self.top + inset), loop.stop)
        return self.front - lag, low, high


class Sweep:
    """`steps` is a loop from zero whose iterations the sweep takes along, `depth` at the most."""

    def __init__(
        self,
        stages: Sequence[Stage],
        axes: Sequence[SweptAxis],
        context: Context,
        steps: Loop | None = None,
        depth: Expr = ONE,
    ) -> None:
        self.stages, self.context, self.steps, self.depth = list(stages), context, steps, depth
        self.cuts, self.source = [_Bands(axis, context) for axis in axes], axes[0].whole.source
        self.widths = [axis.width(depth) for axis in axes]
        self.rings: list[Node] = []

    def declarations(self, work: Expr) -> Block:
        """What must precede `loops`, for as many threads as its `work` is worth."""
        parts, lets = minimum(THREAD_COUNT, parts_worth(work, work_per_part(self.context))), []
        for cut, width in zip(self.cuts, self.widths, strict=True):
            most = floor_divide(cut.axis.whole.extent, width * (2 if self.steps else 1))
            count = minimum(parts, most)
            if cut is not self.cuts[-1]:  # Such that the next axis can take up the other threads.
                count = floor_divide(parts, floor_divide(parts - 1, maximum(most, 1)) + 1)
            lets.append(Let(cut.count, maximum(count, 1), source=self.source))
            parts = floor_divide(parts, cut.count)
        return *lets, *self.rings

    def loops(self) -> Loop:
        for cut in self.cuts:
            self.context.record("fuse_shifted", cut.axis.whole, [x.lag for x in cut.axis.shifts])
        body: Block = tuple(x for k in range(len(self.stages)) for x in self._stage(k))
        if self.steps:
            body = (replace(self.steps, body=body),)
        for cut in self.cuts:
            body = (cut.advancing(self.depth, body),)
        part = self.context.names.symbol("part")
        opening: list[Node] = []
        rest: Expr = part
        for cut, width in zip(self.cuts, self.widths, strict=True):
            number = rest if cut is self.cuts[-1] else remainder(rest, cut.count)
            opening += Let(cut.number, number, source=self.source), *cut.edges(width)
            rest = floor_divide(rest, cut.count)
        count = product(cut.count for cut in self.cuts)
        body = (Map(part, ZERO, count, (*opening, *body), Schedule.THREADS, source=self.source),)
        for cut in reversed(self.cuts):
            body = ((outermost := cut.phases(body)),)
        return outermost

    def _stage(self, number: int) -> Block:
        stage, names = self.stages[number], self.context.names
        body, lets = stage.body, list[Node]()
        for cut, loop in reversed(list(zip(self.cuts, stage.loops, strict=True))):
            row, low, high = cut.part(number, loop, self.steps.symbol if self.steps else ZERO)
            if cut.axis.chunk is ONE:
                inside = all_of([at_most(low, row), less(row, high)])
                body = replace_symbols(body, {loop.symbol: row})
                body = (Branch(inside, body, source=loop.source),)
                continue
            own, first, last = map(names.symbol, (loop.symbol.name, "first", "last"))
            lets.append(Let(first, maximum(low, row), source=loop.source))
            lets.append(Let(last, minimum(high, row + cut.axis.chunk), source=loop.source))
            body = replace_symbols(body, {loop.symbol: own})
            body = (replace(loop, symbol=own, start=first, stop=last, body=body),)
        body = (*lets, *body)
        is_certain = stage.condition is TRUE
        return body if is_certain else (Branch(stage.condition, body, source=self.source),)

    def roll(self, old: Container) -> None:
        """Each band gets rows of its own for its top seam, and a ring for the rows within it."""
        (cut,), d, more = self.cuts, old.order[0], self.depth - 1
        per_step = cut.axis.per_step
        accesses = [(cut.axis.shifts[k], x) for k, x in row_offsets(self.stages, old) or []]
        margin = index(max(0, *(max(x.lag - offset, x.inset + offset) for x, offset in accesses)))
        margin += more * max(per_step.lag, per_step.inset)
        times = [shift.lag - offset for shift, offset in accesses]
        ring = cut.axis.chunk + more * per_step.lag + max(times) - min(times)
        per_band = 2 * margin + ring
        new = replace(old, shape=(*old.shape[:d], (cut.count + 1) * per_band, *old.shape[d + 1 :]))
        self.context.record("fold", old, d, ring)
        self.context.containers[new.name] = new
        self.rings.append(Alloc(new, source=self.source))
        self.widths[0] = maximum(self.widths[0], 2 * margin)

        def slot(row: Expr) -> Expr:
            at_top, at_bottom = row - cut.top + margin, per_band + row - cut.bottom + margin
            within = 2 * margin + remainder(row, ring)
            below = where(less(row, cut.bottom - margin), within, at_bottom)
            return cut.number * per_band + where(less(row, cut.top + margin), at_top, below)

        def rolled(stage: Stage) -> Stage:
            slots: dict[Expr, Symbol] = {}

            def element(load: Load) -> Load:
                if (row := load.operands[d]) not in slots:
                    slots[row] = self.context.names.symbol("slot")
                return new.at(*load.operands[:d], slots[row], *load.operands[d + 1 :])

            body = replace_elements(stage.body, old.name, element)
            lets = (Let(x, slot(row), source=self.source) for row, x in slots.items())
            return replace(stage, body=(*lets, *body))

        self.stages = [rolled(stage) for stage in self.stages]
