"""The types of a program's arguments: `float64` is a number, and `float64[N, M]` an array."""

import copy
import enum
import operator
import types
import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace.dialect.symbols import Size


class Declaration:
    """Two are equal if they read the same, so that compiled code can be keyed on them."""

    is_optional = False

    def __or__(self, other: None) -> "Declaration":
        if other is not None:
            return NotImplemented
        optional = copy.copy(self)
        optional.is_optional = True
        return optional

    def __matmul__(self, storage: enum.Enum) -> "Declaration":
        """An argument's storage is the caller's choice, so naming one changes nothing."""
        return self if isinstance(storage, enum.Enum) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) if isinstance(other, Declaration) else NotImplemented

    def __hash__(self) -> int:
        return hash(repr(self))


class Scalar(Declaration):
    """A numeric type. NumPy accepts it as a dtype, and calling it converts a number."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        if self.dtype.kind not in "biufc":
            raise TypeError(f"{self.dtype} is no numeric type")
        self.type = self.dtype.type
        self.python_type = dtype if any(dtype is x for x in (int, float, complex)) else None

    def __call__(self, value: Any) -> Any:
        return self.type(value)

    def __eq__(self, other: object) -> bool:
        """It equals what its dtype equals, such as `np.float32`."""
        if isinstance(other, np.dtype | type):
            return bool(self.dtype == other)
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __getitem__(self, shape: Any) -> "Array":
        return Array(self, shape)

    def __repr__(self) -> str:
        name = self.python_type.__name__ if self.python_type else self.dtype
        return f"{name}{' | None' * self.is_optional}"


class Array(Declaration):
    """An array type. `strides` count elements; without them, any layout is accepted."""

    def __init__(self, dtype: Any, shape: Any, *, strides: Any = None) -> None:
        self.dtype = Scalar(dtype).dtype
        self.shape = _sizes(shape)
        self.strides = None if strides is None else _sizes(strides)
        if self.strides is not None and len(self.strides) != len(self.shape):
            raise ValueError(f"{len(self.shape)} dimensions need as many strides, not {strides}")
        if any(isinstance(extent, int) and extent < 0 for extent in self.shape):
            raise ValueError(f"the shape {list(self.shape)} has a negative extent")

    def __repr__(self) -> str:
        strides = "" if self.strides is None else f" with strides {list(self.strides)}"
        return f"{self.dtype}{list(self.shape)}{strides}{' | None' * self.is_optional}"


def _sizes(given: Any) -> tuple[Size | int, ...]:
    sizes = given if isinstance(given, Sequence) and not isinstance(given, str) else (given,)
    try:
        return tuple(x if isinstance(x, Size) else operator.index(x) for x in sizes)
    except TypeError:
        raise TypeError(f"sizes must be integers or symbols, not {given!r}") from None


class Absent(NamedTuple):
    """Stands for any argument of a type, when a graph is made for no call in particular."""

    declared: Scalar | Array


class _Compiletime(Declaration):
    def __repr__(self) -> str:
        return "compiletime"


compiletime = _Compiletime()


def declaration_of(annotation: Any) -> Declaration | None:
    """What an annotation says to a program; None for one that is only meant for people."""
    if isinstance(annotation, Declaration):
        return annotation
    if isinstance(annotation, str):  # As under `from __future__ import annotations`.
        return declaration_of({x.__name__: x for x in (bool, int, float, complex)}.get(annotation))
    match typing.get_origin(annotation), typing.get_args(annotation):
        case typing.Union, (Declaration() as declared, types.NoneType):
            return declared | None
    is_number = isinstance(annotation, type) and (
        annotation in (bool, int, float, complex) or annotation in np.sctypeDict.values()
    )
    return Scalar(annotation) if is_number and np.dtype(annotation).kind in "biufc" else None
