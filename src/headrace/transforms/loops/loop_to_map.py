"""Turns a loop into a map when its iterations meet only in reductions, and back.

loop i in 0:n:                     map i in 0:n:
  b[i] = a[i] * 2                    b[i] = a[i] * 2
  s[] = s[] + a[i]         ->        s[] <add>= a[i]
  last[] = i                       if 0 < n: last[] = n - 1
"""

from typing import ClassVar

from headrace.ir import Loop, Map
from headrace.transforms.core.base import Cursor, Policy, Transformation
from headrace.transforms.primitives.parallel import parallelize, serialize


class LoopToMap(Policy):
    candidates = Loop
    inner_first = True
    _marks_sums: ClassVar[bool] = False

    def apply(self, cursor: Cursor[Loop]) -> None:
        cursor.replace(parallelize(cursor.context, cursor.node, self._marks_sums))


class LoopToMapWithOrderedSums(LoopToMap):
    """For a pipeline in which `GuardSums` follows."""

    _marks_sums = True
    _noted_as = "LoopToMap"


class MapToForLoop(Transformation):
    """Runs a map's iterations one after another, in rising order. That is always legal.

    map k in 0:n: s[] <add>= a[k]     ->     loop k in 0:n: s[] <add>= a[k]
    """

    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        cursor.replace([serialize(cursor.node)])
