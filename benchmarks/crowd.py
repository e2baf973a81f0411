"""Times kernels in twice as many processes as there are cores, with one thread each and with all.

A time is that of the slowest process, for several warm calls that all start together.
"""

import multiprocessing
import sys
import time
from collections.abc import Sequence
from multiprocessing.synchronize import Barrier
from typing import Any

import headrace as hr
from benchmarks import command, suite

_USUAL = "heat_rod_1d", "convection_projection", "groundwater_cg"
_CALLS, _ROUNDS = 6, 3


def _work(name: str, size: str, counts: Sequence[int], barrier: Barrier, results: Any) -> None:
    module = suite.load(name)
    kernel = hr.jit(module.kernel)
    kernel(*module.arguments(size))
    for turn, count in enumerate(counts):
        calls = [module.arguments(size) for _ in range(_CALLS)]
        hr.set_num_threads(count)
        barrier.wait()
        start = time.perf_counter()
        for arguments in calls:
            kernel(*arguments)
        results.put((turn, time.perf_counter() - start))


def crowd(name: str, size: str, cores: int) -> tuple[float, float]:
    context, counts = multiprocessing.get_context("spawn"), (1, cores) * _ROUNDS
    barrier, results = context.Barrier(2 * cores), context.Queue()
    for _ in range(2 * cores):
        given = name, size, counts, barrier, results
        context.Process(target=_work, args=given, daemon=True).start()
    slowest = [0.0] * len(counts)
    for _ in range(2 * cores * len(counts)):
        turn, seconds = results.get(timeout=600)
        slowest[turn] = max(slowest[turn], seconds)
    return min(slowest[::2]), min(slowest[1::2])


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.parser(__doc__, f"kernels or groups; by default, {', '.join(_USUAL)}")
    options = parser.parse_args(arguments)
    command.print_heading("kernel", "one thread each, ms", "all threads, ms", "ratio")
    for name in command.kernels(parser, options.names or _USUAL):
        one, every = crowd(name, options.size, hr.get_num_threads())
        times = map(command.milliseconds, (one, every))
        command.print_row(f"`{name}`", *times, f"{every / one:.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
