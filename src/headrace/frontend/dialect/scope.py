"""What holds where the dialect is being translated: the values of symbols, and open maps."""

import ast
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from headrace.dialect.symbols import Size, symbol
from headrace.expr import Expr
from headrace.frontend.dialect.inputs import DialectInputs
from headrace.frontend.emitter import Emitter
from headrace.frontend.functions import Function
from headrace.frontend.numbers import as_index
from headrace.frontend.values import Array, Buffer, Mutable, Value, rebuild
from headrace.ir import Source


@dataclass
class Scope:
    inputs: DialectInputs
    value_of: Callable[[symbol], Value]
    is_program: bool  # Annotations then declare types, and calls may become callbacks.
    map_started: int | None = None  # When the innermost map around this code did.
    warnings: dict[Source, str] = field(default_factory=dict)
    calls: tuple[ast.Call, ...] = ()  # Those that lead here, outermost first.
    persistent_buffers: dict[Hashable, Buffer] = field(default_factory=dict)
    # A function that a program defines keeps that program's symbols, wherever it is called.
    closures: dict[Function, Callable[[symbol], Value]] = field(default_factory=dict)
    # For the scalar parameters of the program that is being called: where tasklets write them.
    homes: Mapping[str, Array] = field(default_factory=dict)

    @contextmanager
    def changed(self, **fields: object) -> Iterator[None]:
        outer = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(outer)

    def index_of(self, wanted: symbol) -> Expr:
        return as_index(self.inputs.e, self.value_of(wanted))

    def resolved(self, value: Value) -> Value:
        """`value` with numbers in place of the symbols in it."""
        if isinstance(value, Size):
            return value.evaluate(self.value_of, self.inputs.e.call)
        if isinstance(value, tuple) and _is_symbolic(value):
            return rebuild(type(value), [self.resolved(item) for item in value])
        if isinstance(value, Mutable) and _is_symbolic(value.initial):
            items, born = self.resolved(value.initial), self.inputs.e.oracle.tick()
            return Mutable(value.kind, born, items, value.frozen_because)
        return value


def _is_symbolic(value: Value) -> bool:
    return any(map(_is_symbolic, value)) if isinstance(value, tuple) else isinstance(value, Size)


def scope_of(e: Emitter) -> Scope:
    scope: Scope = e.dialect
    return scope
