"""Nodes and their fields as JSON. An array is a tuple, and an object has one key: what it is."""

import math
import reprlib
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from headrace.expr import Expr, Op, Resolver, Type
from headrace.expr.updates import resolver
from headrace.files import kinds, references
from headrace.files.expressions import TableReader, TableWriter, op_named
from headrace.files.mapping import OPERATIONS, TYPES, WITH_REFERENCES
from headrace.files.rows import Record, is_not
from headrace.ir import Node
from headrace.ir.reflection import annotations, conforms, spelled


class Writer:
    def __init__(self, name_of: Callable[[int], str]) -> None:
        self.table, self._name_of = TableWriter(), name_of

    def value(self, x: Any) -> Any:
        match x:
            case Enum():
                members = kinds.MEMBERS.get(type(x))
                stored = members.write(x) if members else self.value(x.value)
                return {kinds.stored_name(type(x)): stored}
            case np.number() | np.bool_() if not isinstance(x.item(), np.generic):
                return self.value(x.item())
            case float() if not math.isfinite(x):
                return {"float": repr(x)}
            case None | int() | float() | str():
                return x
            case complex():
                return {"complex": self.value((x.real, x.imag))}
            case Expr():
                return {"expr": self.table.number(x)}
            case Type():
                return {"type": TYPES.write(x)}
            case Op():
                return {"op": OPERATIONS.write(x.name)}
            case Resolver():
                return {"resolver": self.value((x.formula, x.new.type))}
            case _ if kinds.is_record(type(x)):
                name = kinds.stored_name(x.__class__)
                return {name: self.fields(x, name, kinds.row_of(x.__class__))}
            case tuple() | list():
                return [self.value(item) for item in x]
            case frozenset():
                return {"set": self.value(sorted(x, key=repr))}
            case Mapping():
                return {"mapping": self.value(list(x.items()))}
        raise ValueError(f"a file cannot hold a value of type {type(x).__name__}")

    def fields(self, record: Any, kind: str, row: Record) -> dict[str, Any]:
        written, values = {}, {x: getattr(record, x) for x in annotations(row.kind)}
        row.write(values)
        for name, attribute in row.attributes.items():
            value = values[attribute]
            try:
                if (kind, name) in WITH_REFERENCES:
                    written[name] = references.translated(value, self._reference)
                else:
                    written[name] = self.value(value)
            except ValueError as error:
                if not isinstance(record, Node) or attribute in record.BLOCKS:
                    raise
                raise ValueError(
                    f"{record.source}: the {name} of {record.title}: {error}"
                ) from None
        return written

    def _reference(self, reference: references.Reference) -> str:
        name = reference if isinstance(reference, str) else self._name_of(reference)
        return references.write(name)


class Reader:
    def __init__(self, table: TableReader) -> None:
        self._table, self._kinds = table, kinds.known()
        self._met: set[type] = set()

    def value(self, data: Any) -> Any:
        if isinstance(data, list):
            return tuple([self.value(item) for item in data])
        if not isinstance(data, dict):
            return data
        if len(data) != 1:
            raise is_not(data, "an object with one key, which says what it is")
        match next(iter(data.items())):
            case "expr", number:
                return self._table[number]
            case "type", name:
                return TYPES.read(name)
            case "op", name:
                return op_named(name)
            case "float", "nan" | "inf" | "-inf" as text:
                return float(text)
            case "complex", parts:
                return complex(*self._typed(parts, tuple[float, float]))
            case "resolver", parts:
                return resolver(*self._typed(parts, tuple[Expr, Type]))
            case "set" | "mapping" as form, list(items):
                try:
                    return (frozenset if form == "set" else dict)(self.value(items))
                except TypeError:
                    raise is_not(items, f"a {form}") from None
            case name, content:
                kind = self._kind(name)
                if members := kinds.MEMBERS.get(kind):
                    return members.read(content)
                if issubclass(kind, Enum):
                    return kind(self.value(content))
                return self.record(content, name, kinds.row_of(kind))

    def record(self, content: Any, kind: str, row: Record) -> Any:
        if not isinstance(content, dict):
            raise is_not(content, f"the fields of {kind}")
        if row.kind not in self._met:
            self._met.add(row.kind)
            self._kinds = kinds.mentioned_by(row.kind) | self._kinds
        hints, given = annotations(row.kind), {}
        for name, data in (row.defaults | content).items():
            if (attribute := row.attributes.get(name)) is None:
                raise is_not(name, f"a field of {kind}")
            if (kind, name) in WITH_REFERENCES:
                given[attribute] = references.translated(data, references.read)
            else:
                hint = hints.get(attribute, Any)  # A conversion checks what the class lacks.
                given[attribute] = self._typed(data, hint, f" as the {name} of {kind}")
        row.read(given)
        try:
            return row.kind(**given)
        except Exception as error:  # A class may check its fields in any way.
            raise ValueError(f"the fields of a {kind} are wrong: {error}") from None

    def _typed(self, data: Any, hint: Any, role: str = "") -> Any:
        if not conforms(value := self.value(data), hint):
            wanted = spelled(hint)
            raise ValueError(f"{reprlib.repr(data)} stands where {wanted} is needed{role}")
        return value

    def _kind(self, name: str) -> Any:
        if name in self._kinds:
            return self._kinds[name]
        if ":" not in name:
            raise is_not(name, "a kind of node or value that this release knows")
        raise ValueError(
            f"it uses the library node or class {name[:200]!r}, which is not defined; "
            "import its module first, since loading imports nothing"
        )
