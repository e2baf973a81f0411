"""Turns a loop into a map when its iterations meet only in reductions.

loop i in 0:n:                     map i in 0:n:
  b[i] = a[i] * 2                    b[i] = a[i] * 2
  s[] = s[] + a[i]         ->        s[] <add>= a[i]
  last[] = i                       if 0 < n: last[] = n - 1
"""

from typing import ClassVar

from headrace.ir import Loop
from headrace.transforms.core.base import Cursor, Policy
from headrace.transforms.primitives.parallel import parallelize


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
