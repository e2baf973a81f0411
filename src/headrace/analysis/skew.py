"""How far each stage of a sweep must keep behind the stages before it, along one axis."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from headrace.analysis.dependence import Dependences
from headrace.ir import For, Memlet


class Shift(NamedTuple):
    lag: int = 0  # How many rows it runs behind the sweep, and so stops short of a band's end.
    inset: int = 0  # How many rows into a band it starts.
    reach: int = 0  # The longest of its dependences.

    @property
    def wedge(self) -> int:
        return self.lag + self.inset


def shift_after(
    earlier: Iterable[tuple[Shift, Sequence[Memlet]]],
    accesses: Sequence[Memlet],
    axis: For,
    dependences: Dependences,
) -> Shift | None:
    """The least shift for a stage with these accesses; None if a distance has no bound."""
    lag = inset = reach = 0.0
    for shift, before in earlier:
        for low, high in (x.distance for x in dependences.between(before, accesses, axis)):
            if math.isinf(high - low):
                return None
            lag, inset = max(lag, shift.lag - low), max(inset, shift.inset + high)
            reach = max(reach, -low, high)
    return Shift(int(lag), int(inset), int(reach))
