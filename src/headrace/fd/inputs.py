"""The parameters of an operator's graph: its fields, its numbers and the bounds of its loops."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from headrace.expr import FLOAT64, INDEX, Expr, Symbol, Type, at_most, index, type_of
from headrace.fd.dimensions import Dimension
from headrace.fd.fields import Constant, Function
from headrace.fd.sparse import SparseFunction
from headrace.ir import Container, Home, Names, Ranks

TIME = Symbol("%time")
RANK = "own rank"  # The argument in which each MPI rank passes its number.
STEPS_DONE = "steps done"  # The argument in which a run counts its steps, for a progress bar.


class Reach(NamedTuple):
    """An index into a field's axis that grows with `TIME`."""

    field: Function
    axis: int
    position: Expr


@dataclass
class Inputs:
    """Spacings and bounds are compiled in, unless their names are among `overridden`."""

    substitutions: Mapping[Any, Any]
    overridden: frozenset[str]
    names: Names = field(default_factory=Names)
    parameters: dict[str, Container | Symbol] = field(default_factory=dict)  # By the user's name.
    owners: dict[str, Function | Constant] = field(default_factory=dict)
    points: dict[str, SparseFunction] = field(default_factory=dict)
    spacings: set[str] = field(default_factory=set)
    extents: dict[str, int] = field(default_factory=dict)  # The least of each dimension.
    guards: dict[Expr, None] = field(default_factory=dict)
    reaches: dict[Reach, None] = field(default_factory=dict)
    time_offsets: set[int] = field(default_factory=set)
    homes: dict[str, tuple[Home, ...]] = field(default_factory=dict)  # Of containers, under MPI.
    partial_traces: dict[Container, Container] = field(default_factory=dict)

    def container(self, function: Function) -> Container:
        if self._is_new(function):
            shape = tuple(map(index, function.memory.layout.padded_shape))
            name, type = self.names.fresh(function.name), type_of(function.dtype)
            self.parameters[function.name] = Container(name, type, shape, tuple(range(len(shape))))
            if parts := function.memory.parts:
                halo = function.memory.layout.halo
                self.homes[name] = tuple(cut.home(halo[cut.axis][0]) for cut in parts.cuts)
        found = self.parameters[function.name]
        assert isinstance(found, Container)
        return found

    def scalar(self, symbol: Any) -> Symbol:
        if isinstance(symbol, Constant):
            self._is_new(symbol)
            is_integer = np.dtype(symbol.dtype).kind == "i"
            return self.number(symbol.name, INDEX if is_integer else type_of(symbol.dtype))
        return self.number(symbol.name, INDEX if symbol.is_integer else FLOAT64)

    def number(self, name: str, type: Type) -> Symbol:
        if name not in self.parameters:
            self.parameters[name] = self.names.symbol(name, type)
        if not isinstance(found := self.parameters[name], Symbol):
            raise ValueError(f"the name {name} stands for both a field and a number")
        return found

    def bounds(self, dimension: Dimension, extent: int) -> tuple[Expr, Expr]:
        """The first and the last index of a dimension."""
        name = dimension.name
        self.extents[name] = min(extent, self.extents.get(name, extent))
        first, last = (
            self.number(bound, INDEX) if bound in self.overridden else index(default)
            for bound, default in ((f"{name}_m", 0), (f"{name}_M", extent - 1))
        )
        limits = (
            at_most(0, first),
            at_most(first, extent),
            at_most(-1, last),
            at_most(last, extent - 1),
        )
        self.guards.update(dict.fromkeys(limits))
        return first, last

    @property
    def rank(self) -> Symbol:
        return self.number(RANK, INDEX)

    def ranks(self) -> Ranks | None:
        """The MPI ranks that its grids are for."""
        fields = (x for x in self.owners.values() if isinstance(x, Function))
        teams = {x.grid.team: x.name for x in fields if x.grid}
        if len(teams) > 1:
            raise ValueError(f"{' and '.join(teams.values())} have different communicators")
        if (team := next(iter(teams), None)) is None:
            return None
        return Ranks(
            team.size, True, self.homes, self.rank if RANK in self.parameters else None, team
        )

    @property
    def time_bounds(self) -> tuple[Symbol, Symbol]:
        return self.number("time_m", INDEX), self.number("time_M", INDEX)

    def _is_new(self, owner: Function | Constant) -> bool:
        if self.owners.setdefault(owner.name, owner) is not owner:
            raise ValueError(f"two objects of this operator have the name {owner.name}")
        return owner.name not in self.parameters
