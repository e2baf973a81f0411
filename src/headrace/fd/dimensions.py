"""Dimensions: the SymPy symbols that index fields, and over which equations loop."""

import itertools
import operator
from typing import Any, NamedTuple, Self

import sympy

_serial_numbers = itertools.count()


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"a name must be an identifier, not {name!r}")
    return name


def whole_number(value: Any, what: str, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {value!r}") from None
    if number < least:
        raise ValueError(f"{what} must be at least {least}, not {number}")
    return number


def serial_number() -> int:
    """It tells apart objects of one name. A copy needs its own, or SymPy's cache mixes them up."""
    return next(_serial_numbers)


class _Described(sympy.Symbol):
    """A symbol with attributes, which SymPy would not copy or pickle."""

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        attributes = {key: x for key, x in vars(self).items() if key != "_serial_number"}
        return self._restored, (self.name, self.assumptions0, attributes)

    @classmethod
    def _restored(cls, name: str, assumptions: dict[str, bool], attributes: dict[str, Any]) -> Self:
        self = cls._make(name, **assumptions)
        self.__dict__.update(attributes)
        return self

    @classmethod
    def _make(cls, name: str, **assumptions: bool) -> Self:
        self: Self = sympy.Symbol.__xnew__(cls, checked_name(name), **assumptions)
        return self


class Unique(_Described):
    """A symbol that carries data, and so is not equal to another of its name."""

    _serial_number: int

    @classmethod
    def _make(cls, name: str, **assumptions: bool) -> Self:
        self = super()._make(name, **assumptions)
        self._serial_number = serial_number()
        return self

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, self._serial_number


class Dimension(_Described):
    """An axis. In an expression its value is the index along it."""

    is_Space = is_Time = False
    factor: int | None = None
    condition: Any = None

    def __new__(cls, name: str, spacing: Any = None) -> Self:
        self = cls._make(name, integer=True)
        default = "dt" if cls.is_Time else f"h_{name}"
        self.spacing = sympy.Symbol(default) if spacing is None else sympy.sympify(spacing)
        return self

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, self.spacing

    def _sympystr(self, _: object) -> str:
        return str(self.name)

    @property
    def root(self) -> "Dimension":
        """The dimension whose loop moves this one."""
        return self

    @property
    def symbolic_min(self) -> sympy.Symbol:
        return sympy.Symbol(f"{self.root.name}_m", integer=True)

    @property
    def symbolic_max(self) -> sympy.Symbol:
        return sympy.Symbol(f"{self.root.name}_M", integer=True)


class SpaceDimension(Dimension):
    is_Space = True


class TimeDimension(Dimension):
    is_Time = True


class SteppingDimension(TimeDimension):
    """Time, for a field that keeps only its last few steps."""

    parent: Dimension

    def __new__(cls, name: str, parent: Dimension) -> Self:
        self = super().__new__(cls, name, parent.spacing)
        self.parent = parent
        return self

    @property
    def root(self) -> Dimension:
        return self.parent


class ConditionalDimension(Unique, Dimension):
    """Every `factor`th point of `parent`, or the points where `condition` holds."""

    parent: Dimension

    def __new__(
        cls, name: str, parent: Dimension, factor: Any = None, condition: Any = None
    ) -> Self:
        if not isinstance(parent, Dimension):
            raise TypeError(f"the parent of {name} must be a dimension, not {parent!r}")
        self = cls._make(name, integer=True)
        self.parent, self.is_Time, self.is_Space = parent, parent.is_Time, parent.is_Space
        self.factor = None if factor is None else whole_number(factor, f"the factor of {name}", 1)
        self.condition = None if condition is None else sympy.sympify(condition, strict=True)
        self.spacing = (self.factor or 1) * parent.spacing
        return self

    @property
    def start(self) -> Any:
        """Where its index is zero: with a factor, at the lower bound that its condition sets."""
        if self.factor is None or self.condition is None:
            return sympy.S.Zero
        bounds = (
            test.lts + int(test.rel_op in "<>")
            for test in sympy.And.make_args(self.condition)
            if getattr(test, "gts", None) == self.parent
        )
        return sympy.Max(0, *(sympy.floor(x) for x in bounds if not x.has(Dimension)))

    @property
    def root(self) -> Dimension:
        return self.parent.root


class SubDimension(Dimension):
    """A part of `parent`: `("left", n)`, `("right", n)` or `("middle", left, right)`."""

    parent: Dimension
    part: tuple[Any, ...]

    def __new__(cls, name: str, parent: Dimension, part: Any) -> Self:
        self = cls._make(name, integer=True)
        self.parent, self.spacing, self.is_Space = parent, parent.spacing, parent.is_Space
        self.part = checked_part(part, name)
        return self

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, self.parent, repr(self.part)

    @classmethod
    def left(cls, name: str, parent: Dimension, thickness: int) -> Self:
        return cls(name, parent, ("left", thickness))

    @classmethod
    def right(cls, name: str, parent: Dimension, thickness: int) -> Self:
        return cls(name, parent, ("right", thickness))

    @classmethod
    def middle(
        cls, name: str, parent: Dimension, thickness_left: int, thickness_right: int
    ) -> Self:
        return cls(name, parent, ("middle", thickness_left, thickness_right))

    @property
    def root(self) -> Dimension:
        return self.parent.root

    @property
    def symbolic_min(self) -> Any:
        if self.part[0] == "right":
            return self.parent.symbolic_max - self.part[1] + 1
        return self.parent.symbolic_min + (self.part[1] if self.part[0] == "middle" else 0)

    @property
    def symbolic_max(self) -> Any:
        if self.part[0] == "left":
            return self.parent.symbolic_min + self.part[1] - 1
        return self.parent.symbolic_max - (self.part[2] if self.part[0] == "middle" else 0)


def checked_part(part: Any, name: str) -> tuple[Any, ...]:
    match part:
        case ("left" | "right", _) | ("middle", _, _):
            return part[0], *(whole_number(n, f"a thickness of {name}") for n in part[1:])
    raise ValueError(
        f'{name} must be ("left", n), ("right", n) or ("middle", left, right), not {part!r}'
    )


def axis_of(dimension: Dimension) -> Dimension:
    """The dimension that moves in step with this one, by the same number of points."""
    parent = getattr(dimension, "parent", None)
    return dimension if dimension.factor or parent is None else axis_of(parent)


class Shift(NamedTuple):
    """Whole cells from the point of the loops, by axis."""

    cells: frozenset[tuple[Dimension, int]] = frozenset()

    def along(self, dimension: Dimension) -> int:
        return dict(self.cells).get(axis_of(dimension), 0)

    def moved(self, dimension: Dimension, cells: int) -> "Shift":
        new = dict(self.cells) | {axis_of(dimension): self.along(dimension) + cells}
        return Shift(frozenset(pair for pair in new.items() if pair[1]))


HERE = Shift()
