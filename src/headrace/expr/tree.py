"""The expression tree. Nodes are interned, so equal expressions are the same object."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, Self, TypeAlias, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from headrace.expr.ops import Op
from headrace.expr.types import INDEX, Type

Monomial: TypeAlias = "tuple[Expr, ...]"
Terms: TypeAlias = "Mapping[Monomial, int]"
F = TypeVar("F", bound=Callable[..., Any])

_interned: "WeakValueDictionary[tuple[Any, ...], Any]" = WeakValueDictionary()
_LONGEST_TEXT = 20_000
_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "logical_and": "and", "logical_or": "or",
}  # fmt: skip


def remembered(function: F) -> F:
    """For pure functions of expressions, which each pass asks much the same as the last did."""
    return cast(F, lru_cache(maxsize=4096, typed=True)(function))


class Expr:
    """A typed scalar. The operators `+`, `-` and `*` are those of indices."""

    type: Type
    operands: "tuple[Expr, ...]"
    symbols: "frozenset[Symbol]"
    loads: "tuple[Load, ...]"
    may_overflow: bool  # It holds a checked operation, so it must not be computed in vain.
    costliest: int  # The cost of its most costly operation.

    @classmethod
    def _intern(
        cls, key: tuple[Any, ...], type: Type, operands: "tuple[Expr, ...]", **fields: Any
    ) -> Self:
        key = (cls, type, *key)
        self: Self | None = _interned.get(key)
        if self is None:
            self = _interned[key] = object.__new__(cls)
            self.__dict__.update(fields, type=type, operands=operands)
            self.symbols = frozenset().union(*(x.symbols for x in operands))
            self.loads = tuple(dict.fromkeys(load for x in operands for load in x.loads))
            self.may_overflow = any(x.may_overflow for x in operands)
            self.costliest = max([x.costliest for x in operands], default=0)
            if isinstance(self, Apply):
                self.costliest = max(self.costliest, self.op.cost)
                self.may_overflow |= self.op.name.startswith("checked_")
            elif isinstance(self, Symbol):
                self.symbols = frozenset((self,))
            elif isinstance(self, Load):
                self.loads += (self,)
        return self

    @property
    def terms(self) -> Terms:
        """An index as a polynomial: the coefficient of each product of atoms."""
        return {(self,): 1}

    @cached_property
    def text(self) -> str:
        text = self._text()  # Shared parts are spelled out, which could double it at each level.
        return text if len(text) < _LONGEST_TEXT else f"{text[:80]}...#{zlib.crc32(text.encode())}"

    def _text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(f"{self} has no truth value while compiling")

    @remembered
    def __add__(self, other: "Expr | int") -> "Expr":
        return self if other == 0 else _sum(self.terms, index(other).terms, 1)

    @remembered
    def __sub__(self, other: "Expr | int") -> "Expr":
        return _sum(self.terms, index(other).terms, -1)

    def __rsub__(self, other: int) -> "Expr":
        return index(other) - self

    def __neg__(self) -> "Expr":
        return 0 - self

    @remembered
    def __mul__(self, other: "Expr | int") -> "Expr":
        other = index(other)
        if other is ONE:
            return self
        product: dict[Monomial, int] = {}
        for left, x in self.terms.items():
            for right, y in other.terms.items():
                monomial = tuple(sorted(left + right, key=repr)) if left and right else left + right
                product[monomial] = product.get(monomial, 0) + x * y
        return polynomial(product)

    __radd__ = __add__
    __rmul__ = __mul__


class Const(Expr):
    """`value` is a Python int or bool for those types, and otherwise a NumPy scalar."""

    value: Any

    def __new__(cls, value: Any, type: Type) -> Self:
        if type.is_inexact:
            with np.errstate(all="ignore"):
                value = type.dtype.type(value)
            # The repr tells 0.0 from -0.0, and finds NaN equal to itself.
            return cls._intern((repr(value),), type, (), value=value)
        value = bool(value) if type.kind == "b" else int(value)
        return cls._intern((value,), type, (), value=value)

    @property
    def terms(self) -> Terms:
        return {(): self.value} if self.value else {}

    def _text(self) -> str:
        return str(self.value)


class Symbol(Expr):
    """An immutable scalar: an argument, a size, a loop variable or the name of a `Let`."""

    name: str

    def __new__(cls, name: str, type: Type = INDEX) -> Self:
        return cls._intern((name,), type, (), name=name)

    def _text(self) -> str:
        return self.name


class Load(Expr):
    """One element of a container; its operands are the indices."""

    container: str

    def __new__(cls, container: str, indices: Iterable[Expr], type: Type) -> Self:
        indices = tuple(indices)
        return cls._intern((container, indices), type, indices, container=container)

    def _text(self) -> str:
        return f"{self.container}[{', '.join(map(repr, self.operands))}]"


class Apply(Expr):
    """An operation from the table. Build these with `expr.apply`, which folds and types them."""

    op: Op

    def __new__(cls, op: Op, operands: tuple[Expr, ...], type: Type) -> Self:
        return cls._intern((op, operands), type, operands, op=op)

    def _text(self) -> str:
        if self.op.name in _INFIX:
            return f" {_INFIX[self.op.name]} ".join(map(_enclosed, self.operands))
        name = self.type.name if self.op.name in ("cast", "narrow") else self.op.name
        return f"{name}({', '.join(map(repr, self.operands))})"


class Polynomial(Expr):
    """An index in canonical form; its operands are its atoms. Build these with `polynomial`."""

    _terms: Terms

    def __new__(cls, terms: tuple[tuple[Monomial, int], ...]) -> Self:
        atoms = tuple(dict.fromkeys(atom for monomial, _ in terms for atom in monomial))
        return cls._intern((terms,), INDEX, atoms, _terms=dict(terms))

    @property
    def terms(self) -> Terms:
        return self._terms

    def _text(self) -> str:
        return join_terms((c, [_enclosed(x) for x in m]) for m, c in self.terms.items())


def join_terms(terms: Iterable[tuple[int, list[str]]]) -> str:
    """A sum of products in the notation that Python and C share."""
    text = ""
    for coefficient, factors in sorted(terms, key=lambda term: (not term[1], term[0] < 0)):
        scale = [] if factors and abs(coefficient) == 1 else [str(abs(coefficient))]
        sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
        text += sign + " * ".join(scale + factors)
    return text


def _enclosed(x: Expr) -> str:
    compound = isinstance(x, Polynomial) or (isinstance(x, Apply) and x.op.name in _INFIX)
    return f"({x})" if compound else x.text


@remembered
def index(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Const(value, INDEX)


def polynomial(terms: Terms) -> Expr:
    kept = [(monomial, c) for monomial, c in terms.items() if c]
    if not kept:
        return ZERO
    if len(kept) > 1:
        kept.sort(key=lambda term: [atom.text for atom in term[0]])
    elif not kept[0][0]:
        return Const(kept[0][1], INDEX)
    elif len(kept[0][0]) == 1 and kept[0][1] == 1:
        return kept[0][0][0]
    return Polynomial(tuple(kept))


def _sum(left: Terms, right: Terms, sign: int) -> Expr:
    total = dict(left)
    for monomial, c in right.items():
        total[monomial] = total.get(monomial, 0) + sign * c
    return polynomial(total)


ZERO: Expr = Const(0, INDEX)
ONE: Expr = Const(1, INDEX)
