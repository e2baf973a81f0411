"""Joins a state to the one before it.

    state: a[i] = ...            state: a[i] = ...
    state: b[i] = a[i]     ->           b[i] = a[i]

A state keeps its nodes in a valid order and derives its edges, so neighbours can always be one.
"""

from headrace.ir import State
from headrace.ir.states import CONTROL_FLOW
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class StateFusion(Transformation):
    candidates = State

    def apply(self, cursor: Cursor) -> None:
        if cursor.context.is_requested:  # The optimizer also drops the marks that divide nothing.
            _require_neighbours(cursor)
        cursor.replace([])


def _require_neighbours(cursor: Cursor) -> None:
    earlier, later = cursor.nodes[: cursor.index], cursor.nodes[cursor.index + 1 :]
    before = next((node for node in reversed(earlier) if not isinstance(node, State)), None)
    after = next((node for node in later if not isinstance(node, State)), None)
    if before is None:
        raise Refusal("it is the first state of its block")
    if after is None:
        raise Refusal("no state follows in its block")
    for node in (before, after):
        if isinstance(node, CONTROL_FLOW):
            raise Refusal(f"control flow ({node.title}) lies between the states")
