"""`tune=True`: times the schedules for a few variations of the machine, and keeps the best."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from headrace.api import trials
from headrace.api.driver import Compilation
from headrace.ir import Graph, block_effects
from headrace.runtime import cache
from headrace.transforms.core.base import Settings

if TYPE_CHECKING:
    from headrace.targets.base import Program

clock = time.perf_counter

_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 3, 20, 1.0
_CLEAR_GAIN, _NOISE_SECONDS = 0.05, 5e-6


class Unrepeatable(Exception):
    """A second run of the program could be noticed. The text is a warning for its user."""


def remembered(compilation: Compilation) -> Settings | None:
    entry = next(cache.entries(key), None) if (key := compilation.key("tuned")) else None
    return None if entry is None else _candidates(compilation.settings)[entry.manifest]


def fastest(compilation: Compilation, arguments: Sequence[Any]) -> Settings | None:
    """The settings under which its graph compiles best, or None if it fails on `arguments`."""
    if known := remembered(compilation):
        return known
    graph, settings = compilation.graph, compilation.settings
    try:
        programs = _distinct_programs(compilation)
        seconds = _times(graph, programs, arguments) if len(programs) > 1 else {0: 0.0}
    except Unrepeatable:
        raise
    except Exception:  # The real call meets it again, if it was not due to measuring.
        return None
    best = min(seconds, key=seconds.__getitem__)
    if seconds[best] > seconds[0] * (1 - _CLEAR_GAIN) - _NOISE_SECONDS:
        best = 0
    if key := compilation.key("tuned"):
        cache.save(key, b"", best)
    return _candidates(settings)[best]


def _candidates(settings: Settings) -> list[Settings]:
    """The first is the default."""
    usual, work = settings.machine, settings.machine.thresholds.work_per_part
    machines = [
        usual,
        replace(usual, cache_bytes=usual.cache_bytes // 2),
        replace(usual, cache_bytes=usual.cache_bytes * 2),
        replace(usual, outer_cache_bytes=0),
        replace(usual, outer_cache_bytes=usual.outer_cache_bytes * 3),
        replace(usual, thresholds=replace(usual.thresholds, work_per_part=work / 4)),
        replace(usual, thresholds=replace(usual.thresholds, work_per_part=work * 4)),
    ]
    return [replace(settings, machine=machine, notes=[]) for machine in machines]


def _distinct_programs(compilation: Compilation) -> dict[int, "Program"]:
    """By the number of the first candidate that prints each."""
    found: dict[int, Program] = {}
    for number, candidate in enumerate(_candidates(compilation.settings)):
        program = compilation.under(candidate).program()
        _require_repeatable(program.graph)
        if all(program.source != other.source for other in found.values()):
            found[number] = program
    return found


def _require_repeatable(graph: Graph) -> None:
    if graph.persistent or block_effects(graph.body).calls_back:
        reason = "keeps state" if graph.persistent else "prints, or calls Python or native code"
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
