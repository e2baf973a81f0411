"""Marks innermost maps as vector loops."""

from dataclasses import dataclass

from headrace.ir import Map, Schedule, Trait, holds
from headrace.transforms.core.base import Cursor, Policy, Refusal, Transformation
from headrace.transforms.primitives.parallel import vectorize
from headrace.transforms.reductions.local_sums import fixed_reductions


class VectorLoops(Policy):
    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        if loop.schedule not in (Schedule.DEFAULT, Schedule.ONE_THREAD) or holds(loop, Trait.MAP):
            return
        vector = vectorize(context, loop)
        if any(target.operands for target in fixed_reductions(loop, context)):
            raise Refusal("its reductions are not in registers")
        cursor.replace([vector])


_WIDTHS = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Vectorization(Transformation):
    """Asks that an innermost map run in vectors of `width` lanes.

    map i: b[i] = a[i] * 2     ->     map i (width 4): b[i] = a[i] * 2

    The map stays whole, so threads still divide it. The target deals with the last few iterations.
    """

    width: int = 4

    candidates = Map

    def _check_options(self) -> None:
        if type(self.width) is not int or self.width not in _WIDTHS:
            raise ValueError(f"width must be a power of two from 2 to 64, not {self.width!r}")

    def apply(self, cursor: Cursor[Map]) -> None:
        loop = cursor.node
        if loop.width == self.width:
            raise Refusal("it has that width already")
        cursor.replace([vectorize(cursor.context, loop, self.width)])
