"""Joins stages by streams. All that they see of one array at constant offsets is one channel.

A channel starts as the array's memory, and takes a new flow with each stage that writes to it. Only
the last goes back to memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from headrace.expr import Expr, Load, Symbol, Type, replacing, select, substitute, value_of
from headrace.ir import Axis, Memlet, Source, block_memlets, position, stem
from headrace.targets.hls.frames import Box, Offset
from headrace.targets.hls.stages import Stage, leading_axes
from headrace.transforms.core.base import Context, Refusal


@dataclass(eq=False)
class Flow:
    """A value for each point of the frame."""

    name: str
    type: Type


@dataclass(eq=False)
class Channel:
    element: Load  # At each `position` of the frame.
    current: Flow | None = None
    memory: Flow | None = None  # What the array held at the start, inside `fetched`.
    fetched: Box | None = None
    written: Box | None = None
    is_whole: bool = False  # Whether `current` has what `memory` has, outside `written`.


@dataclass(eq=False)
class Step:
    """Computes `results` from `taps`, which are other flows at offsets."""

    source: Source
    box: Box
    taps: dict[tuple[Flow, Offset], Symbol] = field(default_factory=dict)
    results: dict[Flow, Expr] = field(default_factory=dict)
    stage: Stage | None = None
    terms: list[Flow] = field(default_factory=list)  # Of the stage's updates.
    symbols: Mapping[Symbol, Expr] = field(default_factory=dict)  # The stage's, in positions.


class Chain:
    def __init__(self, stages: Sequence[Stage], context: Context) -> None:
        if len(stages) > context.thresholds.most_kernel_stages:
            raise Refusal("the kernel is full")
        if len({x.keeps_columns for x in stages if x.updates}) > 1:
            raise Refusal("sums of rows cannot run in blocks of columns")
        self.context, self.base = context, [x.extent for x in stages[0].loops]
        self.positions = [position(k) for k in range(len(self.base))]
        self.here: Offset = (0,) * len(self.base)
        self.channels: list[Channel] = []
        self.steps: list[Step] = []
        self._earlier: list[tuple[Channel | None, Memlet]] = []
        for stage in stages:
            self._add(stage)

    def _add(self, stage: Stage) -> None:
        gaps = [value_of(x.extent - n) for x, n in zip(stage.loops, self.base, strict=False)]
        if len(stage.loops) != len(self.base) or None in gaps or not self._is_near(gaps):
            raise Refusal("it has another shape")
        shift, axes = (
            self._shift(stage),
            tuple(Axis(x.symbol, x.start, x.stop) for x in stage.loops),
        )
        step = Step(stage.node.source, Box(self.here, tuple(gaps)).shifted(shift), stage=stage)
        step.symbols = self._symbols(stage, shift)
        uses: list[tuple[Channel | None, Memlet]] = [
            (None, replace(x, axes=axes + x.axes)) for x in block_memlets(stage.finish)
        ]
        targets: dict[Channel, Expr] = {}
        for target, value in stage.stores.items():
            channel, offset = self._channel(substitute(target, step.symbols))
            if offset != self.here or channel in targets:
                raise Refusal(f"it writes {stem(target.container)} out of step")
            targets[channel] = value
            uses.append((channel, replace(Memlet.of(target, True), axes=axes)))
        new: dict[Expr, Expr] = {}
        new.update(step.symbols.items())
        for load in dict.fromkeys(x for value in stage.values for x in value.loads):
            found = None
            if load.operands:
                found, offset = self._channel(substitute(load, step.symbols))
                new[load] = self._tap(step, self._read(found, step, offset), offset)
            uses.append((found, replace(Memlet.of(load, False), axes=axes)))
        self._require_no_other_path(uses)
        rewrite = replacing(new)
        for channel, value in targets.items():
            self._write(channel, step, rewrite(value))
        for update in stage.updates:
            step.terms.append(flow := Flow("term", update.target.type))
            step.results[flow] = select(
                self._inside(step.box), rewrite(update.term), update.identity
            )
        self.steps.append(step)

    def _inside(self, box: Box) -> Expr:
        return box.test(self.base)

    def _symbols(self, stage: Stage, shift: Offset) -> dict[Symbol, Expr]:
        parts = zip(stage.loops, self.positions, shift, strict=True)
        return {loop.symbol: loop.start + x - k for loop, x, k in parts}

    def _shift(self, stage: Stage) -> Offset:
        """Its place in the frame, at which it writes in step with a channel that exists."""
        unshifted = self._symbols(stage, self.here)
        found = (self._find(substitute(x, unshifted)) for x in stage.stores)
        return next((x[1] for x in found if x), self.here)

    def _channel(self, element: Expr) -> tuple[Channel, Offset]:
        assert isinstance(element, Load)
        if found := self._find(element):
            return found
        self.channels.append(Channel(element))
        return self.channels[-1], self.here

    def _find(self, element: Expr) -> tuple[Channel, Offset] | None:
        assert isinstance(element, Load)
        for channel in (x for x in self.channels if x.element.container == element.container):
            moves = dict.fromkeys(self.positions, 0)
            for x, (d, stride) in leading_axes(channel.element, frozenset(self.positions)):
                moves[x] = (
                    value_of(element.operands[d] - channel.element.operands[d]) or 0
                ) // stride
            moved = substitute(channel.element, {x: x + k for x, k in moves.items()})
            if moved is element and self._is_near(offset := tuple(moves.values())):
                return channel, offset
        return None

    def _is_near(self, offset: Sequence[int]) -> bool:
        (*rows, column), thresholds = map(abs, offset), self.context.thresholds
        is_in_rows = max(rows, default=0) <= thresholds.furthest_window_row
        return is_in_rows and column <= thresholds.furthest_window_column

    def _tap(self, step: Step, flow: Flow, offset: Offset) -> Symbol:
        return step.taps.setdefault((flow, offset), Symbol(f"%tap{len(step.taps)}", flow.type))

    def _read(self, channel: Channel, step: Step, offset: Offset) -> Flow:
        box, element = step.box.shifted(offset), channel.element
        if channel.current and channel.written and channel.written.holds(box):
            return channel.current
        channel.memory = channel.memory or Flow(stem(element.container), element.type)
        channel.fetched = box.hull(channel.fetched)
        if not (channel.current and channel.written):
            channel.current, channel.is_whole = channel.memory, True
        elif not channel.is_whole:  # The rim of what was written comes from memory.
            self.steps.append(merge := Step(step.source, channel.written))
            sides = (self._tap(merge, x, self.here) for x in (channel.current, channel.memory))
            self._renew(channel, merge, select(self._inside(channel.written), *sides))
            channel.is_whole = True
        return channel.current

    def _write(self, channel: Channel, step: Step, value: Expr) -> None:
        covers = step.box.holds(channel.written or step.box)
        if not covers and not (channel.written and channel.written.holds(step.box)):
            raise Refusal(f"what is written of {stem(channel.element.container)} is not a box")
        # Even where the old value is not needed, waiting for it keeps the writer behind the reader.
        if channel.current and (channel.memory or not covers):
            old = self._tap(step, channel.current, self.here)
            value = value if covers else select(self._inside(step.box), value, old)
        channel.written, channel.is_whole = (
            step.box.hull(channel.written),
            (channel.is_whole and not covers),
        )
        self._renew(channel, step, value)

    def _renew(self, channel: Channel, step: Step, value: Expr) -> None:
        channel.current = Flow(stem(channel.element.container), channel.element.type)
        step.results[channel.current] = value

    def _require_no_other_path(self, uses: Sequence[tuple[Channel | None, Memlet]]) -> None:
        """Elements run at once, so only a channel can carry a dependence between stages."""
        for channel, memlet in uses:
            others = (y for x, y in self._earlier if x is None or x is not channel)
            if any(self.context.dependences.between(others, [memlet])):
                raise Refusal(f"it needs {stem(memlet.container)} in another order")
        self._earlier += uses
