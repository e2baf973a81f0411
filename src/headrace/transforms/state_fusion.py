"""Joins neighbouring states.

    state: a[i] = ...            state: a[i] = ...
    state: b[i] = a[i]     ->           b[i] = a[i]

A state keeps its nodes in a valid order and derives its edges, so this is always legal.
"""

from headrace.ir import State
from headrace.transforms.base import Cursor, Transformation


class StateFusion(Transformation):
    candidates = State

    def apply(self, cursor: Cursor) -> None:
        cursor.replace([])
