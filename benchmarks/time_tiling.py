"""Times kernels with and without time tiling, each in a process of its own.

Both results must match NumPy's. The exit status is 1 if one does not.
"""

import importlib
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from unittest import mock

from benchmarks import command, isolation
from benchmarks.timing import Timing, measure, time_here

_USUAL = "acoustic_wave_2d", "fdtd_lossy_2d"


def untiled() -> AbstractContextManager[object]:
    """Leaves the pass out of the lowering. A cache must not be shared with the whole compiler."""
    cpu = importlib.import_module("headrace.targets.cpu")
    tiling = importlib.import_module("headrace.transforms.sweeps").TimeTiling
    return mock.patch.object(cpu, "LOWER", [x for x in cpu.LOWER if not isinstance(x, tiling)])


def time_untiled_here(kernel: str, tool: str, size: str) -> Timing:
    with untiled():
        return time_here(kernel, tool, size)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.parser(__doc__, f"kernels or groups; by default, {' and '.join(_USUAL)}")
    options = parser.parse_args(arguments)
    kernels = command.kernels(parser, options.names or _USUAL)
    command.print_heading("kernel", "untiled, ms", "tiled, ms", "speed-up")
    runs = ("numpy", time_here), ("headrace", time_untiled_here), ("headrace", time_here)
    for kernel in kernels:
        with isolation.scratch_folder() as scratch:
            timings = [
                measure(kernel, tool, options.size, scratch, options.time_limit, worker)
                for tool, worker in runs
            ]
        if failed := next((x for x in timings if x.failure), None):
            print(f"{kernel}: {failed.failure}: {failed.reason}", file=sys.stderr)
            return 1
        _, plain, tiled = (x.seconds for x in timings)
        times = map(command.milliseconds, (plain, tiled))
        command.print_row(f"`{kernel}`", *times, f"{plain / tiled:.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
