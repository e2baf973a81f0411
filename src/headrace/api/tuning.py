"""`tune=True`: times the plans that depart from the default in one choice, and keeps the best."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from headrace.api import trials
from headrace.api.driver import Compilation
from headrace.ir import Graph, Invoke, effects, walk
from headrace.ir.effects import is_draw
from headrace.runtime import cache
from headrace.transforms.core.base import Settings
from headrace.transforms.core.plan import Departures, Note

if TYPE_CHECKING:
    from headrace.targets.base import Program

clock = time.perf_counter

_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 3, 20, 1.0
_CLEAR_GAIN, _NOISE_SECONDS = 0.05, 5e-6
_MOST_PLANS = 12  # Each takes a compile.


class Unrepeatable(Exception):
    """A second run of the program could be noticed. The text is a warning for its user."""


class _RunFailed(Exception):
    pass


def remembered(compilation: Compilation) -> Settings | None:
    entry = next(cache.entries(key), None) if (key := compilation.key("tuned")) else None
    return None if entry is None else _with_plan(compilation, entry.manifest).settings


def fastest(compilation: Compilation, arguments: Sequence[Any]) -> Settings | None:
    """The settings under which its graph compiles best, or None if it fails on `arguments`."""
    if known := remembered(compilation):
        return known
    try:
        plan = _search(compilation, arguments)
    except _RunFailed:  # The real call meets it again, if it was not due to measuring.
        return None
    if key := compilation.key("tuned"):
        cache.save(key, b"", plan)
    return _with_plan(compilation, plan).settings


def _with_plan(compilation: Compilation, plan: Departures) -> Compilation:
    return compilation.under(replace(compilation.settings, plan=plan, notes=[]))


def _search(compilation: Compilation, arguments: Sequence[Any]) -> Departures:
    """Tries single departures, and then all that gain together."""
    usual = _with_plan(compilation, {})
    _require_repeatable(usual.lowered())
    plans: list[Departures] = [{}]
    programs = [usual.program()]
    for plan in _departures(usual.settings.notes):
        program = _with_plan(compilation, plan).program()
        if all(program.source != x.source for x in programs):
            plans.append(plan)
            programs.append(program)
    gains = _gains(compilation.graph, programs, arguments) if plans[1:] else []
    if not gains:
        return {}
    together = {key: taken for k in reversed(gains) for key, taken in plans[k].items()}
    if together == plans[gains[0]]:
        return together
    rivals = [programs[gains[0]], _with_plan(compilation, together).program()]
    return together if _gains(compilation.graph, rivals, arguments) else plans[gains[0]]


def _departures(notes: Sequence[Note]) -> Sequence[Departures]:
    """One for each other option of each choice. If those are too many, lines choose together."""
    choices = {x.key: x for note in notes for x in note.choices}.values()
    is_each_alone = sum(len(x.options) - 1 for x in choices) <= _MOST_PLANS
    found: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    for choice in choices:
        for option in range(1, len(choice.options)):
            found[choice.key if is_each_alone else choice.kind, option][choice.key] = option
    return [found[x] for x in sorted(found, key=lambda x: x[1])][:_MOST_PLANS]


def _gains(graph: Graph, programs: Sequence["Program"], arguments: Sequence[Any]) -> list[int]:
    """The programs that are clearly faster than the first, from the fastest on."""
    try:
        seconds = _times(graph, dict(enumerate(programs)), arguments)
    except Exception as error:
        raise _RunFailed from error
    limit = seconds[0] * (1 - _CLEAR_GAIN) - _NOISE_SECONDS
    return [k for k in sorted(seconds, key=seconds.__getitem__) if seconds[k] <= limit]


def _require_repeatable(graph: Graph) -> None:
    leaves = (x for x in walk(graph.body) if not (x.BLOCKS or isinstance(x, Invoke)))
    if graph.persistent or any(effects(x).calls_back for x in leaves):
        reason = "keeps state" if graph.persistent else "prints, or calls Python or native code"
        reason = "draws random numbers" if any(map(is_draw, walk(graph.body))) else reason
        raise Unrepeatable(
            f"{graph.name} is not tuned, and gets the default schedule: it {reason}, so it cannot "
            "be run again unnoticed"
        )


def _times(
    graph: Graph, programs: dict[int, "Program"], arguments: Sequence[Any]
) -> dict[int, float]:
    """The least of several runs. The programs take turns, so that a busy spell slows them all."""
    stand_ins = trials.stand_ins_for(graph, arguments)
    runs = {k: trials.runner(program, stand_ins.values) for k, program in programs.items()}
    least = dict.fromkeys(runs, float("inf"))
    for rounds in range(1, _MOST_ROUNDS + 1):
        for k, run in runs.items():
            stand_ins.refresh()
            start = clock()
            run()
            least[k] = min(least[k], clock() - start)
        if rounds >= _FEWEST_ROUNDS and rounds * sum(least.values()) >= _ENOUGH_SECONDS:
            break
    return least
