"""`tune=True`: times the schedules for a few variations of the machine, and keeps the best."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from headrace.api import trials
from headrace.api.reporting import compiling
from headrace.ir import Graph, block_effects
from headrace.ir.digest import graph_digest
from headrace.runtime import cache
from headrace.runtime.probes import digest
from headrace.targets import choice
from headrace.targets.base import Program
from headrace.transforms import pipelines
from headrace.transforms.core.base import Settings

clock = time.perf_counter

_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 3, 20, 1.0
_CLEAR_GAIN, _NOISE_SECONDS = 0.05, 5e-6


class Unrepeatable(Exception):
    """A second run of the program could be noticed. The text is a warning for its user."""


def remembered(graph: Graph, settings: Settings) -> Settings | None:
    entry = next(cache.entries(_key(graph, settings)), None)
    return None if entry is None else _candidates(settings)[entry.manifest]


def fastest(
    graph: Graph, passes: Sequence[pipelines.Pass], settings: Settings, arguments: Sequence[Any]
) -> Settings | None:
    """The settings under which `passes` lower `graph` best, or None if it fails on `arguments`."""
    if known := remembered(graph, settings):
        return known
    try:
        programs = _distinct_programs(graph, passes, settings)
        seconds = _times(graph, programs, arguments) if len(programs) > 1 else {0: 0.0}
    except Unrepeatable:
        raise
    except Exception:  # The real call meets it again, if it was not due to measuring.
        return None
    best = min(seconds, key=seconds.__getitem__)
    if seconds[best] > seconds[0] * (1 - _CLEAR_GAIN) - _NOISE_SECONDS:
        best = 0
    cache.save(_key(graph, settings), b"", best)
    return _candidates(settings)[best]


def _key(graph: Graph, settings: Settings) -> str:
    options = settings.strict, settings.libraries
    return digest("tuned", graph_digest(graph), options, cache.environment_key())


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


def _distinct_programs(
    graph: Graph, passes: Sequence[pipelines.Pass], settings: Settings
) -> dict[int, Program]:
    """By the number of the first candidate that prints each."""
    found: dict[int, Program] = {}
    for number, candidate in enumerate(_candidates(settings)):
        with compiling(graph.name):
            lowered = pipelines.run(passes, graph, candidate)
            program = choice.emit(lowered, settings)
        _require_repeatable(lowered)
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
    graph: Graph, programs: dict[int, Program], arguments: Sequence[Any]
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
