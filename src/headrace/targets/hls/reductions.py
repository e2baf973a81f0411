"""Reductions in interleaved partial results, so that no addition waits for the one before it."""

from collections.abc import Sequence
from typing import Any

from headrace.expr import (
    ZERO,
    Expr,
    Op,
    Symbol,
    apply,
    equal,
    floor_divide,
    index,
    less,
    product,
    remainder,
    select,
    substitute,
)
from headrace.ir import Let, position
from headrace.targets.hls.chains import Step
from headrace.targets.hls.circuit import Body
from headrace.targets.hls.frames import Frame
from headrace.targets.hls.nodes import Pipelined, Stream
from headrace.targets.hls.sequential import as_hardware, has_loops
from headrace.targets.hls.stages import Stage, Update

LATENCY = 16  # Cycles that an operation may take before its result is needed again.


def reduce(frame: Frame, step: Step, terms: Sequence[Stream]) -> None:
    stage = step.stage
    assert stage is not None
    kept = [k for k, x in enumerate(stage.loops) if x.symbol in stage.kept]
    outer = [k for k in kept if k < frame.rank - 1]
    groups = product(frame.extents[: len(outer)])
    words = frame.stride(len(outer) - 1)
    accumulate = _down_columns if stage.keeps_columns else _along_rows
    pairs = zip(stage.updates, terms, strict=True)
    totals = [accumulate(frame, update, stream, groups, words) for update, stream in pairs]
    with frame.circuit.element("finish") as body:
        last = position(frame.rank - 1)
        count = frame.words * frame.lanes if stage.keeps_columns else index(1)
        with frame.rows(body, outer) as places:
            places[last] = frame.low[-1] + (column := body.names.symbol("column"))
            is_inside = substitute(step.box.test(frame.base, kept), places)
            if stage.keeps_columns:
                is_inside = apply("logical_and", is_inside, less(column, frame.columns))
            symbols = {x: substitute(step.symbols[x], places) for x in sorted(stage.kept, key=repr)}
            finish_row(body, stage, totals, (column, count), is_inside, symbols)


def finish_row(
    body: Body,
    stage: Stage,
    totals: Sequence[Stream],
    row: tuple[Symbol, Expr],
    is_inside: Expr,
    symbols: dict[Symbol, Expr],
) -> None:
    """Runs the stage's `finish` on a row of totals, one at a time. `row` is its loop."""
    (column, count), finish = row, as_hardware(stage.finish, body.circuit.context.thresholds, True)
    words = [body.word(x) for x in totals]
    options: dict[str, Any] = {} if has_loops(finish) else {"kind": Pipelined, "is_free": False}
    with body.loop("x", count, **options) as x:
        body.add(Let(column, x))
        lane = body.let("lane", remainder(x, totals[0].lanes))
        with body.when(equal(lane, 0)):
            for stream, word in zip(totals, words, strict=True):
                body.receive(stream, word.at(ZERO))
        with body.when(is_inside):
            body.add(*(Let(symbol, value) for symbol, value in symbols.items()))
            body.add(*(Let(y, word.at(lane)) for y, word in zip(stage.totals, words, strict=True)))
            body.add(*finish)


def _tree(op: Op, values: Sequence[Expr]) -> Expr:
    half = len(values) // 2
    return apply(op, _tree(op, values[:half]), _tree(op, values[half:])) if half else values[0]


def _along_rows(frame: Frame, update: Update, terms: Stream, groups: Expr, words: Expr) -> Stream:
    """Each word goes to the next of `LATENCY` results. The last of those make a group's total."""
    op, type, neutral = update.op, terms.type, update.identity
    totals = frame.circuit.stream("total", type, 1)
    with (
        frame.circuit.element("accumulate") as body,
        body.loop("n", groups * words, Pipelined) as n,
    ):
        word, total, done = body.word(terms), body.word(totals), body.counter("done")
        partial = body.ram("partial", type, LATENCY, 1, LATENCY).at(remainder(n, LATENCY), ZERO)
        recent = body.registers("recent", type, LATENCY)
        body.receive(terms, word.at(ZERO))
        term = _tree(op, [word.at(index(k)) for k in range(terms.lanes)])
        result = body.let("result", apply(op, select(less(done, LATENCY), neutral, partial), term))
        body.set(partial, result)
        with body.lanes(LATENCY - 1) as k:
            body.set(recent.at(LATENCY - 1 - k), recent.at(LATENCY - 2 - k))
        body.set(recent.at(ZERO), result)
        with body.when(equal(done + 1, words)):
            last = [select(less(k, words), recent.at(index(k)), neutral) for k in range(LATENCY)]
            body.set(total.at(ZERO), _tree(op, last))
            body.send(totals, total.at(ZERO))
        body.advance([done], [words])
    return totals


def _down_columns(frame: Frame, update: Update, terms: Stream, groups: Expr, words: Expr) -> Stream:
    """A result for each column. Short rows take turns at several, to be `LATENCY` words apart."""
    circuit, op, lanes = frame.circuit, update.op, terms.lanes
    totals = circuit.stream("total", terms.type, lanes)
    turns = circuit.given("turns", floor_divide(frame.words + LATENCY - 1, frame.words))
    room = frame.capacity(frame.rank - 2) + LATENCY
    with circuit.element("accumulate") as body, body.loop("group", groups):
        word, slot = body.word(terms), body.counter("slot")
        partial = body.ram("partial", terms.type, room, lanes, LATENCY)
        with body.loop("n", turns * frame.words, Pipelined) as n, body.lanes(lanes) as lane:
            body.set(partial.at(n, lane), update.identity)
        body.set(slot, ZERO)
        with body.loop("n", words, Pipelined):
            body.receive(terms, word.at(ZERO))
            with body.lanes(lanes) as lane:
                body.set(partial.at(slot, lane), apply(op, partial.at(slot, lane), word.at(lane)))
            body.advance([slot], [turns * frame.words])
        with body.loop("n", frame.words) as n:
            with body.loop("turn", turns, Pipelined, is_free=False) as turn, body.lanes(lanes) as k:
                so_far = select(equal(turn, 0), update.identity, word.at(k))
                body.set(word.at(k), apply(op, so_far, partial.at(turn * frame.words + n, k)))
            body.send(totals, word.at(ZERO))
    return totals
