"""A chain of stages as a kernel: readers, an element for each step, and writers.

Every flow lags the readers by a fixed number of planes, rows and words. Where two paths meet, the
FIFO on the shorter one holds the difference, so that the design cannot deadlock.
"""

from collections.abc import Collection, Sequence
from operator import add, sub

from headrace.targets.hls import movers, reductions, windows
from headrace.targets.hls.chains import Chain, Flow, Step
from headrace.targets.hls.circuit import Circuit
from headrace.targets.hls.frames import Frame, Offset
from headrace.targets.hls.nodes import Stream
from headrace.targets.hls.stages import Stage
from headrace.transforms.core.base import Context

_PIPELINE_DEPTH = 64  # Words that a step may have in flight without slowing a path beside it.


def streamed(stages: Sequence[Stage], context: Context, unneeded: Collection[str]) -> Circuit:
    """The containers in `unneeded` are not used after the kernel, and so stay on the chip."""
    chain, circuit = Chain(stages, context), Circuit(context, stages[0].node.source)
    results = [x for x in chain.channels if x.written and x.element.container not in unneeded]
    steps = _needed(chain.steps, {x.current for x in results})
    if not steps:
        return circuit
    frame = _frame(chain, steps, circuit)
    takers: dict[Flow | None, list[Stream]] = {}

    def stream(flow: Flow | None, backlog: int = 0) -> Stream:
        assert flow is not None
        takers.setdefault(flow, []).append(
            circuit.stream(flow.name, flow.type, frame.lanes, backlog)
        )
        return takers[flow][-1]

    waits, computed = _waits(steps, frame), {x for step in steps for x in step.results}
    inputs: dict[Step, dict[Flow, Stream]] = {}
    for step in steps:
        inputs[step] = {x: stream(x, _backlog(frame, y)) for x, y in waits[step].items()}
        _note_features(circuit, step, not computed.isdisjoint(waits[step]))
    terms = {step: [stream(x) for x in step.terms] for step in steps}
    outputs = {channel: stream(channel.current) for channel in results}

    for channel in chain.channels:
        if channel.fetched and channel.memory in takers:
            movers.read(frame, channel.element, channel.fetched, takers[channel.memory])
    for step in steps:
        windows.compute(
            frame, step, inputs[step], {x: takers[x] for x in step.results if x in takers}
        )
        if step.terms:
            reductions.reduce(frame, step, terms[step])
    for channel, output in outputs.items():
        assert channel.written is not None
        movers.write(frame, channel.element, channel.written, output)
    return circuit


def _needed(steps: Sequence[Step], wanted: set[Flow | None]) -> list[Step]:
    kept = []
    for step in reversed(steps):
        if step.terms or not wanted.isdisjoint(step.results):
            kept.append(step)
            wanted.update(flow for flow, _ in step.taps)
    return kept[::-1]


def _frame(chain: Chain, steps: Sequence[Step], circuit: Circuit) -> Frame:
    boxes = [x.box for x in steps] + [x.fetched for x in chain.channels if x.fetched]
    offsets = [offset for x in steps for _, offset in x.taps]
    types = [flow.type for x in steps for flow in (*x.results, *(y for y, _ in x.taps))]
    has_lines = any(any(x[:-1]) for x in offsets)
    sums_columns = any(x.stage and x.terms and x.stage.keeps_columns for x in steps)
    in_blocks = sums_columns and not any(x[-1] for x in offsets)
    return Frame(circuit, chain.base, boxes, circuit.lanes(types), has_lines, in_blocks)


def _waits(steps: Sequence[Step], frame: Frame) -> dict[Step, dict[Flow, Offset]]:
    """How far each input of a step is ahead of its use."""
    waits: dict[Step, dict[Flow, Offset]] = {}
    lags: dict[Flow, Offset] = {}
    start = (0,) * frame.rank
    for step in steps:
        arrivals = {
            flow: tuple(map(add, lags.get(flow, start), windows.lookahead(x, frame.lanes)))
            for flow, x in windows.offsets_of(step).items()
        }
        lag = tuple(map(max, zip(*arrivals.values(), strict=True))) or start
        waits[step] = {flow: tuple(map(sub, lag, x)) for flow, x in arrivals.items()}
        lags |= dict.fromkeys(step.results, (*lag[:-1], lag[-1] + _PIPELINE_DEPTH))
    # Memory waits at no cost, so a reader need be no earlier than its first use.
    for flow in {x for inputs in waits.values() for x in inputs} - lags.keys():
        users = [x for x in waits.values() if flow in x]
        least = tuple(map(min, zip(*(x[flow] for x in users), strict=True)))
        for inputs in users:
            inputs[flow] = tuple(map(sub, inputs[flow], least))
    return waits


def _backlog(frame: Frame, wait: Offset) -> int:
    return sum(x * frame.capacity(axis) for axis, x in enumerate(wait) if x)


def _note_features(circuit: Circuit, step: Step, is_chained: bool) -> None:
    features = {
        "Streaming": True,
        "Chaining": is_chained,
        "LineBuffers": any(x[1:] for x in windows.offsets_of(step).values()),
        "PartialSums": bool(step.terms),
    }
    circuit.features |= {(name, step.source): None for name, has in features.items() if has}
