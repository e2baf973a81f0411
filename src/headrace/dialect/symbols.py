"""Symbolic sizes: `N = symbol("N")`, and arithmetic on such symbols."""

import keyword
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "floordiv": "//", "truediv": "/", "mod": "%", "pow": "**",
}  # fmt: skip

DECLARED_NAMES: set[str] = set()  # Which keywords of a call may be meant for a symbol.


def _operator(name: str, is_reflected: bool = False) -> Callable[["Size", Any], "Size"]:
    def method(self: "Size", other: Any) -> Any:
        other = other.item() if isinstance(other, np.generic) else other
        if not isinstance(other, Size | int | float):
            return NotImplemented
        return Size(name, other, self) if is_reflected else Size(name, self, other)

    return method


class Size:
    """An expression in symbols. It has a value only inside a program."""

    def __init__(self, operation: str, *operands: "Size | int | float") -> None:
        self._operation, self._operands = operation, operands

    def evaluate(
        self, value_of: Callable[["symbol"], Any], call: Callable[..., Any] = operator.call
    ) -> Any:
        values = (x.evaluate(value_of, call) if isinstance(x, Size) else x for x in self._operands)
        return call(getattr(operator, self._operation), *values)

    def symbols(self) -> Iterator["symbol"]:
        for operand in self._operands:
            yield from operand.symbols() if isinstance(operand, Size) else ()

    def _spelled(self, spell: Callable[[Any], str]) -> str:
        parts = (f"({spell(x)})" if type(x) is Size else spell(x) for x in self._operands)
        return f" {_SIGNS[self._operation]} ".join(parts)

    def __str__(self) -> str:
        return self._spelled(str)

    def __repr__(self) -> str:
        return self._spelled(repr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __index__(self) -> int:
        raise TypeError(f"{self} is symbolic, and has a value only inside a compiled program")

    def __neg__(self) -> "Size":
        return Size("sub", 0, self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", True)


class symbol(Size):
    """A number that each call infers from the shapes of its arguments, or takes by keyword."""

    __module__ = "headrace"

    def __init__(
        self, name: str, dtype: Any = np.int64, *, positive: bool = False, nonnegative: bool = False
    ) -> None:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"the name of a symbol must be an identifier, not {name!r}")
        self.name, self.dtype = name, np.dtype(dtype)
        self.least = 1 if positive else 0 if nonnegative else None
        DECLARED_NAMES.add(name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        DECLARED_NAMES.add(self.name)

    def evaluate(
        self, value_of: Callable[["symbol"], Any], call: Callable[..., Any] = operator.call
    ) -> Any:
        return value_of(self)

    def symbols(self) -> Iterator["symbol"]:
        yield self

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        options = "" if self.dtype == np.int64 else f", {self.dtype}"
        options += {None: "", 0: ", nonnegative=True", 1: ", positive=True"}[self.least]
        return f"symbol({self.name!r}{options})"
