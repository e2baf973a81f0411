"""The table of expressions. Each row refers only to earlier ones, so sharing survives."""

import re
import reprlib
import warnings
from typing import Any

import numpy as np

from headrace.expr import (
    INDEX,
    OPS,
    Apply,
    Const,
    Expr,
    Load,
    Op,
    Polynomial,
    Symbol,
    Type,
    polynomial,
)
from headrace.expr.tree import Monomial
from headrace.files.mapping import OPERATIONS, TYPES
from headrace.files.rows import is_not

MAX_HEIGHT = 1000
MAX_DEGREE = 64
MAX_ROWS = 100_000
# An expression keeps its text and all its symbols and loads, so a short row can take much memory.
MAX_WEIGHT = 5_000_000
_LETTERS_PER_WEIGHT = 40
_REAL = re.compile(r"nan|-?(inf|[0-9]{1,40}(\.[0-9]{0,40})?(e[-+]?[0-9]{1,4})?)")


class TableWriter:
    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self._numbers: dict[Expr, int] = {}

    def number(self, root: Expr) -> int:
        pending = [root]
        while pending:
            if (x := pending.pop()) in self._numbers:
                continue
            if missing := [y for y in x.operands if y not in self._numbers]:
                pending += x, *reversed(missing)
            else:
                self._numbers[x] = len(self.rows)
                self.rows.append(self._row(x))
        return self._numbers[root]

    def _row(self, x: Expr) -> list[Any]:
        type, operands = TYPES.write(x.type), [self._numbers[y] for y in x.operands]
        match x:
            case Const():
                return ["constant", type, _constant(x.value, x.type)]
            case Symbol():
                return ["symbol", type, x.name]
            case Load():
                return ["load", type, x.container, operands]
            case Apply():
                return ["apply", type, OPERATIONS.write(x.op.name), operands]
        terms = [[c, [self._numbers[y] for y in monomial]] for monomial, c in x.terms.items()]
        return ["polynomial", type, terms]


def _constant(value: Any, type: Type) -> Any:
    if type.kind == "c":
        return [_constant(part, type.real) for part in (value.real, value.imag)]
    if type.kind != "f":
        return value
    return repr(float(value)) if type.size <= 8 else np.format_float_scientific(value, trim="0")


class TableReader:
    def __init__(self, rows: list[Any]) -> None:
        self._table: list[Expr] = []
        self._weight = 0
        heights: dict[Expr, int] = {}
        if len(rows) > MAX_ROWS:
            raise ValueError(f"it has more than {MAX_ROWS:,} expressions")
        for number, row in enumerate(rows):
            try:
                x = self._expression(row)
            except ValueError as error:
                raise ValueError(f"expression {number}: {error}") from None
            heights[x] = 1 + max((heights[y] for y in x.operands), default=0)
            if heights[x] > MAX_HEIGHT:
                raise ValueError(f"expression {number} is nested more than {MAX_HEIGHT} deep")
            self._table.append(x)

    def __getitem__(self, number: Any) -> Expr:
        if type(number) is not int or not 0 <= number < len(self._table):
            raise ValueError(f"{reprlib.repr(number)} is not the number of an earlier expression")
        x = self._table[number]
        self._weight += len(x.symbols) + len(x.loads) + len(x.text) // _LETTERS_PER_WEIGHT
        if self._weight > MAX_WEIGHT:
            raise ValueError(f"the expressions' weight is above the limit of {MAX_WEIGHT:,}")
        return x

    def _expression(self, row: Any) -> Expr:
        match row:
            case ["constant", type, value]:
                return Const(_value(value, TYPES.read(type)), TYPES.read(type))
            case ["symbol", type, str(name)]:
                return Symbol(name, TYPES.read(type))
            case ["load", type, str(container), list(indices)]:
                return Load(container, map(self.__getitem__, indices), TYPES.read(type))
            case ["apply", type, op, list(operands)]:
                return Apply(op_named(op), tuple(map(self.__getitem__, operands)), TYPES.read(type))
            case ["polynomial", "index", list(listed)]:
                terms: dict[Monomial, int] = {}
                for monomial, coefficient in map(self._term, listed):
                    terms[monomial] = terms.get(monomial, 0) + coefficient
                return polynomial(terms)
        raise is_not(row, "an expression")

    def _term(self, term: Any) -> tuple[Monomial, int]:
        match term:
            case [c, list(numbers)] if type(c) is int and len(numbers) <= MAX_DEGREE:
                atoms = list(map(self.__getitem__, numbers))
                if all(x.type is INDEX and not isinstance(x, Const | Polynomial) for x in atoms):
                    return tuple(sorted(atoms, key=repr) if atoms[1:] else atoms), c
        raise is_not(term, f"a coefficient with at most {MAX_DEGREE} plain indices")


def _value(value: Any, of: Type) -> Any:
    match of.kind, value:
        case ("b", bool()):
            return value
        case ("i" | "u", int()) if not isinstance(value, bool):
            return value
        case ("f", str()) if _REAL.fullmatch(value):
            with warnings.catch_warnings(action="ignore"):  # NumPy warns of subnormal long doubles.
                return of.dtype.type(value)
        case ("c", [real, imaginary]):
            parts = [_value(part, of.real) for part in (real, imaginary)]
            return np.array(parts, of.real.dtype).view(of.dtype)[0]
    raise is_not(value, f"a constant of type {of}")


def op_named(name: Any) -> Op:
    return OPS[OPERATIONS.read(name)]
