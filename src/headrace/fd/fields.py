"""Fields: SymPy expressions that own an array."""

import copy
import enum
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
import sympy

from headrace.fd.dimensions import (
    ConditionalDimension,
    Dimension,
    SteppingDimension,
    Unique,
    checked_name,
    serial_number,
    whole_number,
)
from headrace.fd.expressions import Leaf, as_fraction
from headrace.fd.grid import Grid
from headrace.fd.memory import Layout, Memory

Staggering = enum.Enum("Staggering", "NODE CELL")


@dataclass(frozen=True)
class Buffer:
    """`save=Buffer(n)` keeps the last `n` steps."""

    size: int


class Constant(Unique):
    """A number that may change from one run of an operator to the next."""

    def __new__(cls, name: str, value: Any = 0, dtype: Any = np.float32) -> Self:
        self = cls._make(name)
        self.dtype = _numeric(dtype, name).type
        self.data = value
        return self

    @property
    def data(self) -> Any:
        return self._value

    @data.setter
    def data(self, value: Any) -> None:
        self._value = self.dtype(value)

    value = data


class Function(Leaf):
    """A field on a grid, or over `dimensions`. Shifted copies of it share its data."""

    name: str
    grid: Grid | None
    dimensions: tuple[Dimension, ...]
    space_order: int
    stagger: dict[Dimension, Fraction]  # How far above the nodes it sits, where it does.
    memory: Memory

    def __new__(
        cls,
        name: str,
        grid: Grid | None = None,
        space_order: int | tuple[int, int, int] = 1,
        *,
        dimensions: Sequence[Dimension] | None = None,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        staggered: Any = None,
    ) -> Self:
        dimensions = _dimensions(name, grid, dimensions)
        return cls._make(name, grid, dimensions, shape, dtype, space_order, staggered)

    @classmethod
    def _make(
        cls,
        name: str,
        grid: Grid | None,
        dimensions: tuple[Dimension, ...],
        shape: Sequence[int] | None,
        dtype: Any,
        space_order: int | tuple[int, int, int],
        staggered: Any,
    ) -> Self:
        stagger = dict.fromkeys(_staggered(name, staggered, dimensions), Fraction(1, 2))
        indices = (d + d.spacing / 2 if d in stagger else d for d in dimensions)
        self: Self = sympy.Expr.__new__(cls, *indices)
        widths = space_order if isinstance(space_order, tuple) else (space_order,) * 3
        order, *halo = (whole_number(n, f"the space order of {name}") for n in widths)
        layout = Layout(
            _numeric(dtype or getattr(grid, "dtype", np.float32), name),
            _shape(name, grid, dimensions, shape),
            tuple((halo[0], halo[1]) if d.is_Space else (0, 0) for d in dimensions),
        )
        self.name, self.grid, self.dimensions = checked_name(name), grid, dimensions
        self.space_order, self.staggered, self.stagger = order, staggered, stagger
        self.memory, self.function, self._serial_number = Memory(layout), self, serial_number()
        self._divide()
        return self

    def _divide(self) -> None:
        if self.grid and (whole := self.grid.decomposition):
            self.memory.divide(whole.of_field(self.grid.dimensions, self.dimensions, self.shape))

    @property
    def func(self) -> Callable[..., Self]:
        return self._at

    def _at(self, *indices: Any) -> Self:
        moved: Self = sympy.Expr.__new__(type(self), *map(sympy.sympify, indices))
        moved.__dict__.update(self.__dict__)
        return moved

    def _hashable_content(self) -> tuple[Any, ...]:
        """This sets SymPy's order of terms and factors, which decides the field that leads."""
        traits = self.space_order, bool(self.stagger), self.staggered is not None
        return *self.args, *traits, self.name, self._serial_number

    def elements(self) -> list[tuple[Fraction, tuple[Any, ...]]]:
        return [
            (
                weight,
                tuple(
                    base + int(cells + k)
                    for (base, cells), k in zip(self._cells, moves, strict=True)
                ),
            )
            for weight, moves in self._corners()
        ]

    def neighbours(self) -> Iterator[tuple[Any, Self]]:
        """The weights and the accesses at the field's own points whose sum it is."""
        for weight, moves in self._corners():
            axes = zip(self.dimensions, self.args, moves, strict=True)
            indices = (index + sympy.Rational(k) * d.spacing for d, index, k in axes)
            yield sympy.Rational(weight), self._at(*indices)

    @property
    def _cells(self) -> list[tuple[Any, Fraction]]:
        """Each index in the field's own points: its symbols, and its constant."""
        positions = ((d, *_position(d, i)) for d, i in zip(self.dimensions, self.args, strict=True))
        return [(base, cells - self.stagger.get(d, 0)) for d, base, cells in positions]

    def _corners(self) -> Iterator[tuple[Fraction, tuple[Fraction, ...]]]:
        """The weights of the points around it, and how many cells away they are."""
        parts = (cells % 1 for _, cells in self._cells)
        for moves in itertools.product(*([-x, 1 - x] if x else [x] for x in parts)):
            yield Fraction(math.prod(1 - abs(k) for k in moves)), moves

    def __getitem__(self, indices: Any) -> "Indexed":
        return Indexed(self.function, *(indices if isinstance(indices, tuple) else (indices,)))

    __iter__ = None

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        if self is not self.function:
            return Function._at, (self.function, *self.args)
        attributes = {key: x for key, x in vars(self).items() if key != "function"}
        return self._restored, (self.args, attributes)

    def __copy__(self) -> Self:
        """It has its own data, as a deep copy has, but shares the rest."""
        attributes = vars(self.function) | {"memory": copy.deepcopy(self.memory)}
        copied = self._restored(self.function.args, attributes)
        return copied if self is self.function else copied._at(*self.args)

    @classmethod
    def _restored(cls, indices: tuple[Any, ...], attributes: dict[str, Any]) -> Self:
        self: Self = sympy.Expr.__new__(cls, *indices)
        self.__dict__.update(attributes, function=self, _serial_number=serial_number())
        self._divide()
        return self

    @property
    def data(self) -> Any:
        """A view of the values at the grid's points."""
        return self.memory.view(with_halo=False)

    @data.setter
    def data(self, values: Any) -> None:
        self.data[...] = values

    @property
    def data_with_halo(self) -> Any:
        return self.memory.view(with_halo=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.memory.layout.shape

    @property
    def dtype(self) -> Any:
        return self.memory.layout.dtype.type

    @property
    def indices(self) -> tuple[Any, ...]:
        return tuple(self.args)

    @property
    def space_dimensions(self) -> tuple[Dimension, ...]:
        return tuple(d for d in self.dimensions if d.is_Space)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.name}({', '.join(map(printer.doprint, self.args))})"

    def _latex(self, printer: Any) -> str:
        indices = ", ".join(map(printer.doprint, self.args))
        return rf"{printer.doprint(sympy.Symbol(self.name))}\left({indices}\right)"


class Timed(Function):
    """A field whose first dimension is time."""

    time_order: int

    @property
    def time_dim(self) -> Dimension:
        return self.dimensions[0]

    @property
    def forward(self) -> Self:
        return self._at(self.args[0] + self._reach, *self.args[1:])

    @property
    def backward(self) -> Self:
        return self._at(self.args[0] - self._reach, *self.args[1:])

    @property
    def _reach(self) -> Any:
        """The furthest step that a centred derivative reads."""
        return max(self.time_order // 2, 1) * self.time_dim.spacing


class TimeFunction(Timed):
    """A field that changes in time. It keeps `time_order + 1` steps, or `save` of them."""

    def __new__(
        cls,
        name: str,
        grid: Grid | None = None,
        space_order: int | tuple[int, int, int] = 1,
        time_order: int = 1,
        *,
        save: int | Buffer | None = None,
        time_dim: Dimension | None = None,
        dimensions: Sequence[Dimension] | None = None,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        staggered: Any = None,
    ) -> Self:
        time_order = whole_number(time_order, f"the time order of {name}")
        is_saved = save is not None and not isinstance(save, Buffer)
        steps = time_order + 1 if save is None else save.size if isinstance(save, Buffer) else save
        if dimensions is None:
            space = _dimensions(name, grid, None)
            assert grid is not None
            dimensions = (time_dim or (grid.time_dim if is_saved else grid.stepping_dim), *space)
        dimensions = _dimensions(name, grid, dimensions)
        if not dimensions[0].is_Time:
            raise ValueError(f"the first dimension of {name} must be time, not {dimensions[0]}")
        if shape is None:
            steps = whole_number(steps, f"the number of steps that {name} saves", 1)
            shape = (steps, *_shape(name, grid, dimensions[1:], None))
        self = cls._make(name, grid, dimensions, shape, dtype, space_order, staggered)
        self.time_order, self.save = time_order, save
        return self


def is_buffered(field: Function) -> bool:
    """Whether step `t` lives at `t` modulo its first extent."""
    first = field.dimensions[0]
    is_ring = isinstance(field, TimeFunction) and isinstance(first, ConditionalDimension)
    is_ring = is_ring and (field.save is None or isinstance(field.save, Buffer))
    return is_ring or isinstance(first, SteppingDimension)


class Indexed(Leaf):
    """`f[t + 1, 0, y]`: an element, by indices that count points."""

    _is_movable = False

    def __new__(cls, function: Function, *indices: Any) -> Self:
        if len(indices) != len(function.dimensions):
            count = len(function.dimensions)
            raise IndexError(f"{function.name} takes {count} indices, not {len(indices)}")
        self: Self = sympy.Expr.__new__(cls, *map(_in_points, function.dimensions, indices))
        self.function = function
        return self

    @property
    def func(self) -> Callable[..., "Indexed"]:
        return lambda *indices: Indexed(self.function, *indices)

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return Indexed, (self.function, *self.args)

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.function, *self.args

    def _sympystr(self, printer: Any) -> str:
        return f"{self.function.name}[{', '.join(map(printer.doprint, self.args))}]"

    _latex = _sympystr


def _in_points(dimension: Dimension, index: Any) -> Any:
    """In an index, the spacing of its dimension is one point."""
    index, spacing = sympy.sympify(index, strict=True), dimension.root.spacing
    return index.subs(spacing, spacing / dimension.spacing) if spacing.is_Symbol else index


@functools.lru_cache(maxsize=4096)
def _position(dimension: Dimension, index: Any) -> tuple[Any, Fraction]:
    """An index that counts lengths as one that counts points: its symbols, and its constant."""
    cells = sympy.expand((index - dimension) / dimension.spacing)
    whole = dimension + cells if cells.is_number else _in_points(dimension, index)
    constant, rest = whole.as_coeff_Add()
    return rest, as_fraction(constant)


def _numeric(dtype: Any, name: str) -> np.dtype[Any]:
    if (found := np.dtype(dtype)).kind not in "biufc":
        raise TypeError(f"the dtype of {name} must be numeric, not {found}")
    native: np.dtype[Any] = np.dtype(found.type)
    return native


def _dimensions(name: str, grid: Any, given: Any) -> tuple[Dimension, ...]:
    if not isinstance(grid, Grid) and (grid is not None or given is None):
        raise TypeError(f"{name} needs a grid, or else dimensions and a shape")
    dimensions = (
        (given,)
        if isinstance(given, Dimension)
        else tuple(given or getattr(grid, "dimensions", ()))
    )
    if not all(isinstance(d, Dimension) for d in dimensions):
        raise TypeError(f"the dimensions of {name} must be dimensions, not {given!r}")
    return dimensions


def _shape(
    name: str, grid: Grid | None, dimensions: Sequence[Dimension], given: Any
) -> tuple[int, ...]:
    if given is None:
        extents = dict(zip(grid.dimensions, grid.shape, strict=True)) if grid else {}
        if not extents.keys() >= set(dimensions):
            raise TypeError(f"{name} needs a shape, since no grid has all its dimensions")
        return tuple(extents[d] for d in dimensions)
    shape = tuple(whole_number(n, f"an extent of {name}") for n in np.ravel(given))
    if len(shape) != len(dimensions):
        raise ValueError(f"{name} has the dimensions {tuple(dimensions)}, but the shape {shape}")
    return shape


def _staggered(name: str, given: Any, dimensions: Sequence[Dimension]) -> list[Dimension]:
    if given is None or given is Staggering.NODE:
        return []
    if given is Staggering.CELL:
        return [d for d in dimensions if d.is_Space]
    axes = list(given) if isinstance(given, tuple | list) else [given]
    if not all(axis in dimensions for axis in axes):
        raise ValueError(f"{name} can be staggered along its own dimensions, not along {given!r}")
    return axes
