"""The MPI ranks that a graph is compiled for, and the blocks of its arrays that they hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace.expr import Expr, Symbol, floor_divide, index, remainder


@dataclass(frozen=True)
class Home:
    """The `extent` rows from `offset` on, along one axis of an array, are cut into `parts` blocks.

    Ranks that are `step` apart have neighbouring blocks.
    """

    axis: int
    offset: int
    extent: Expr
    parts: int
    step: int = 1

    def place(self, rank: Expr) -> Expr:
        return remainder(floor_divide(rank, self.step), self.parts)

    def range(self, rank: Expr) -> tuple[Expr, Expr]:
        start, stop = (
            floor_divide(self.extent * (self.place(rank) + k), self.parts) for k in (0, 1)
        )
        return index(self.offset) + start, index(self.offset) + stop


@dataclass(frozen=True)
class Ranks:
    count: int
    divides: bool = True  # Otherwise each rank runs all of it, on arguments of its own.
    homes: Mapping[str, tuple[Home, ...]] = field(default_factory=dict)  # By container.
    own: Symbol | None = None  # The parameter, if any, in which each rank passes its number.
    team: Any = None  # For a graph that is compiled as it stands: the ranks themselves.
