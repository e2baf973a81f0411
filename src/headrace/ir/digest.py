"""Takes graphs apart, for a digest of all that they hold and for making them again.

Both are the same in every process that runs this very installation.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from enum import Enum
from types import FunctionType, NoneType
from typing import Any
from weakref import WeakKeyDictionary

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
    Resolver,
    Symbol,
    Type,
    type_of,
)
from headrace.expr.updates import resolver
from headrace.ir.nodes import Graph
from headrace.runtime.probes import digest, qualified_name

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]

_LITERALS = frozenset((NoneType, bool, int, float, complex, str, bytes, range))
_INTERNED: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    Const: lambda x: (x.value, x.type),
    Symbol: lambda x: (x.name, x.type),
    Load: lambda x: (x.container, x.operands, x.type),
    Apply: lambda x: (x.op, x.operands, x.type),
    Polynomial: lambda x: (tuple(x.terms.items()),),
}
_digests = WeakKeyDictionary[Graph, str]()
_tokens = WeakKeyDictionary[Graph, str]()


class Opaque(Exception):
    """No digest can stand for this value, such as an instance of a user's class."""


def recipe(value: Any) -> Recipe | None:
    """A function and the arguments with which it makes an expression, a node or a record."""
    kind = type(value)
    if kind in _INTERNED:
        return kind, _INTERNED[kind](value)
    if kind is Type:
        return _type, (None if value is INDEX else value.dtype.char,)
    if kind is Resolver:
        return _resolver, (value.formula, value.new.type)
    if kind is Op and value in OPS.values():
        return _op, (value.name,)
    if isinstance(value, Expr | Op):
        raise Opaque(kind)
    if is_dataclass(kind):  # Without what has been cached on it.
        return _record, (kind, *(getattr(value, x.name) for x in fields(kind)))
    return None


def _type(dtype: str | None) -> Type:
    return INDEX if dtype is None else type_of(dtype)


def _op(name: str) -> Op:
    return OPS[name]


def _resolver(formula: Expr, new: Type) -> Resolver:
    return resolver(formula, new)


def _record(kind: Any, *values: Any) -> Any:
    made = object.__new__(kind)
    for field, value in zip(fields(kind), values, strict=True):
        object.__setattr__(made, field.name, value)
    return made


class Digests:
    """Gives equal texts only to values that compile alike. What it does not know is `Opaque`."""

    # Those whose code a cache key covers, so that a name can stand for a class or a function.
    PACKAGES: tuple[str, ...] = ("headrace", "builtins", "numpy")

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, str]] = {}  # It keeps each alive, and so its id apart.

    def of(self, value: Any) -> str:
        if type(value) in _LITERALS:
            return repr(value)
        if type(value) is Graph:
            if value not in _digests:
                _digests[value] = digest(*self.parts(value))
            return _digests[value]
        if id(value) not in self._done:
            self._done[id(value)] = value, digest(*self.parts(value))
        return self._done[id(value)][1]

    def parts(self, value: Any) -> Iterable[str]:
        """The texts that determine `value`."""
        of, kind = self.of, type(value)
        if made := recipe(value):
            return [of(made[0]), *map(of, made[1])]
        if isinstance(value, type | FunctionType):
            return [self.name(value)]
        if isinstance(value, np.dtype) and not value.fields:
            return ["dtype", value.str]
        if isinstance(value, Enum):
            return [of(kind), value.name]
        if isinstance(value, tuple | list):
            return [of(kind), *map(of, value)]
        if isinstance(value, dict):
            return [of(kind), *map(of, value), *map(of, value.values())]
        if isinstance(value, set | frozenset):
            return [of(kind), *sorted(map(of, value))]
        if isinstance(value, np.inexact):  # Its `repr` follows NumPy's options for printing.
            return [of(kind), *map(np.format_float_scientific, (value.real, value.imag))]
        if isinstance(value, np.integer | np.bool_):
            return [of(kind), of(value.item())]
        raise Opaque(kind)

    def name(self, definition: Any) -> str:
        name = qualified_name(definition)
        if str(definition.__module__).partition(".")[0] not in self.PACKAGES or "<" in name:
            raise Opaque(definition)
        return name


def graph_digest(graph: Graph) -> str:
    """A graph that is opaque gets a token, which no other graph has in any process."""
    if known := _digests.get(graph) or _tokens.get(graph):
        return known
    try:
        return Digests().of(graph)
    except (Opaque, RecursionError):
        return _tokens.setdefault(graph, os.urandom(12).hex())
