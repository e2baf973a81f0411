"""Distributed arrays, and the functions that make and move them. All ranks call these together."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from headrace.mpi import layouts, summa
from headrace.mpi.calls import Call
from headrace.mpi.exchange import Side, exchange
from headrace.mpi.grids import ProcessGrid, even_grid, extents
from headrace.mpi.parts import Part
from headrace.runtime.ranks.team import Team, team_of

Plain = np.ndarray[Any, Any]


class Array:
    """An array of which each rank holds one part. `scatter`, `zeros` and `from_local` make one."""

    __array_ufunc__ = None

    def __init__(self, part: Part) -> None:
        if not isinstance(part, Part):
            raise TypeError("make a distributed array with scatter, zeros or from_local")
        self._part, self._team = part, part.team

    @property
    def shape(self) -> tuple[int, ...]:
        return self._part.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._part.dtype

    @property
    def grid(self) -> ProcessGrid:
        return self._part.grid

    @property
    def distribution(self) -> layouts.Distribution:
        return self._part.layout.distribution

    @property
    def local(self) -> Plain:
        """A view of this rank's part, in C order. Assigning to it writes the elements."""
        return self._part.local.view()

    @local.setter
    def local(self, value: Any) -> None:
        self._part.local[...] = value

    @property
    def indices(self) -> tuple[Plain, ...]:
        """The global indices of `local`, shaped as by `np.ix_`, so that they broadcast to it."""
        return np.ix_(*(x.indices() for x in self._part.region))

    def __matmul__(self, other: "Array") -> "Array":
        return matmul(self, other)

    def __rmatmul__(self, other: "Array") -> "Array":
        return matmul(other, self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("no rank holds all of a distributed array; use mpi.gather, or its .local")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a distributed array cannot be pickled; mpi.redistribute copies one")

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} as {self.distribution} on {self.grid}>"

    def _call_on_parts(self, team: Team, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return Call(team, Array)(run, args, kwargs)


def zeros(
    shape: Any, dtype: Any = float, *, grid: ProcessGrid | None = None, distribution: Any = None
) -> Array:
    """`distribution` has for each axis "block", a block size to deal out in turn, or None."""
    team = _team_of(grid)
    with _together(team, "zeros", shape, dtype, grid, distribution):
        part = _part(team, extents(shape), dtype, grid, distribution)
        team.agree("zeros", part.facts)
    return Array(part)


def from_local(
    local: Any, shape: Any, *, grid: ProcessGrid | None = None, distribution: Any = None
) -> Array:
    """The array of the global `shape` whose part on this rank is a copy of `local`."""
    team = _team_of(grid)
    with _together(team, "from_local", getattr(local, "dtype", None), shape, grid, distribution):
        local = np.asarray(local)
        part = _part(team, extents(shape), local.dtype, grid, distribution)
        if local.shape != part.local.shape:
            raise ValueError(
                f"rank {team.rank}'s part of {Array(part)} has the shape {part.local.shape}, "
                f"not {local.shape}"
            )
        part.local[...] = local
        team.agree("from_local", part.facts)
    return Array(part)


def scatter(
    array: Any, *, grid: ProcessGrid | None = None, distribution: Any = None, root: int = 0
) -> Array:
    """Distributes the array of `root`. The others pass None, or one of its shape and dtype."""
    team = _team_of(grid)
    with _together(team, "scatter", grid, distribution, root):
        root = _rank(root, team)
        if array is None and team.rank == root:
            raise TypeError(f"scatter needs an array on rank {root}, its root, not None")
        given = np.empty(0) if array is None else np.asarray(array)
        team.agree("scatter", root)
        shape, dtype = team.comm.bcast((given.shape, given.dtype), root)
        if array is not None and (given.shape, given.dtype) != (shape, dtype):
            raise ValueError(
                f"the ranks disagree: rank {root} scatters {dtype}{list(shape)}, but rank "
                f"{team.rank} passes {_text(given)}"
            )
        part = _part(team, shape, dtype, grid, distribution)
        held = np.empty((0,) * len(shape), dtype) if array is None else given
        if -1 in held.strides:  # Open MPI reads this stride in a datatype as "side by side".
            held = held.copy()
        source = Side(held, layouts.on_root(shape, root, team.size))
        exchange(team, part.facts, (source, part.side))
    return Array(part)


def gather(array: Array, *, root: int | None = None) -> Any:
    """The whole as a NumPy array: on every rank, or else on `root`, while the others get None."""
    part = _part_of(array, "gather")
    with _together(team := part.team, "gather", array, root):
        root = None if root is None else _rank(root, team)
        regions = layouts.on_root(array.shape, root, team.size)
        whole = np.empty([x.size for x in regions[team.rank]], array.dtype)
        exchange(team, ("gather", part.facts, root), (part.side, Side(whole, regions)))
    return whole if root in (None, team.rank) else None


def redistribute(
    array: Array, *, grid: ProcessGrid | None = None, distribution: Any = None
) -> Array:
    """A copy with another distribution. It stays on its grid if that fits and none is given."""
    source = _part_of(array, "redistribute")
    with _together(team := source.team, "redistribute", array, grid, distribution):
        if grid is None:
            kinds = layouts.parsed(distribution, array.shape, len(array.grid.shape))
            grid = array.grid if _axes(kinds) == len(array.grid.shape) else None
        elif _team_of(grid) is not team:
            raise ValueError("redistribute needs a grid on the array's own communicator")
        part = _part(team, array.shape, array.dtype, grid, distribution)
        part.fill_from(source)
    return Array(part)


def matmul(a: Array, b: Array) -> Array:
    """The product of two matrices with any distributions. It is distributed like `a`."""
    team = _part_of(a if isinstance(a, Array) else b, "matmul").team
    with _together(team, "matmul", a, b):
        left, right = _part_of(a, "matmul"), _part_of(b, "matmul")
        if left.team is not right.team:
            raise ValueError("matmul needs two arrays on one communicator")
        part = summa.product(left, right)
    return Array(part)


def _part(team: Team, shape: Any, dtype: Any, grid: ProcessGrid | None, distribution: Any) -> Part:
    kinds = layouts.parsed(distribution, shape, len(grid.shape) if grid else 1)
    grid = grid or even_grid(team, _axes(kinds))
    if _axes(kinds) != len(grid.shape):
        raise ValueError(
            f"{grid} needs {len(grid.shape)} distributed axes, but the distribution {kinds} has "
            f"{_axes(kinds)}"
        )
    return Part(grid, layouts.Layout(shape, grid.shape, kinds), dtype)


def _axes(distribution: layouts.Distribution) -> int:
    return sum(x is not None for x in distribution)


def _part_of(array: Any, function: str) -> Part:
    if not isinstance(array, Array):
        raise TypeError(f"{function} takes a distributed array, not {type(array).__name__}")
    return array._part


def _team_of(grid: Any) -> Team:
    if grid is not None and not isinstance(grid, ProcessGrid):
        raise TypeError(f"grid must be a ProcessGrid, not {type(grid).__name__}")
    return team_of(None) if grid is None else grid._team


def _rank(root: Any, team: Team) -> int:
    if not 0 <= (rank := operator.index(root)) < team.size:
        raise ValueError(f"the root must be a rank from 0 to {team.size - 1}, not {rank}")
    return rank


def _together(team: Team, name: str, *given: Any) -> contextlib.AbstractContextManager[None]:
    return team.together(lambda: f"{name}({', '.join(_text(x) for x in given if x is not None)})")


def _text(x: Any) -> str:
    return f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else repr(x)
