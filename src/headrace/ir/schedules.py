"""How the iterations of a map are spread over the hardware."""

from collections.abc import Iterator
from enum import Enum

from headrace.ir.devices import MOST_DEVICES

_WIDEST_VECTOR = 1024


class Schedule(Enum):
    DEFAULT = "default"
    ONE_THREAD = "one thread"
    VECTOR = "vector"
    THREADS = "threads"
    BALANCED_THREADS = "balanced threads"  # Iterations go to whichever thread is free.
    FPGA = "FPGA"  # It is in a state that has been offloaded.

    @property
    def needs_proof(self) -> bool:
        """Whether only lowering may choose it."""
        return self not in (Schedule.DEFAULT, Schedule.ONE_THREAD, Schedule.FPGA)


def problems(width: int, devices: int) -> Iterator[str]:
    if not 0 <= width <= _WIDEST_VECTOR:
        yield f"a vector cannot have {width} lanes"
    if not 0 <= devices <= MOST_DEVICES:
        yield f"it cannot run on {devices} devices"
