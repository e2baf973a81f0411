"""The classes that a file may name: those of the mapping, and users' own."""

import dataclasses
from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import Any, get_args

from headrace.expr import Op, Resolver, Type
from headrace.files import mapping
from headrace.files.rows import Lookup, Record
from headrace.ir import Node
from headrace.ir.reflection import annotations, class_name, is_own, subclasses

_RECORDS = mapping.NODES | mapping.RECORDS
_ROWS = {row.kind: row for row in (*_RECORDS.values(), *mapping.BASES)}
_KINDS = {name: row.kind for name, row in _RECORDS.items()}
_KINDS |= {name: type(x) for name, row in mapping.ENUMERATIONS.items() for x in row.values()}
_NAMES = {kind: name for name, kind in _KINDS.items()}
MEMBERS = {_KINDS[name]: Lookup(f"a {name}", row) for name, row in mapping.ENUMERATIONS.items()}


def stored_name(kind: type) -> str:
    if issubclass(kind, Node) and is_own(kind) and kind not in _NAMES:
        raise ValueError(f"a file cannot hold a node of the class {kind.__name__}")
    return _NAMES.get(kind) or class_name(kind)


def is_record(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return is_named_tuple or (dataclasses.is_dataclass(kind) and kind not in (Op, Resolver, Type))


def known() -> dict[str, type]:
    """By their stored names: those of the mapping, and the nodes that users have defined so far."""
    return _KINDS | {class_name(x): x for x in subclasses(Node) if not is_own(x)}


def mentioned_by(kind: type) -> dict[str, type]:
    """The records and enumerations in the annotations of a class that the mapping lacks."""

    def inside(hint: Any) -> Iterator[type]:
        if isinstance(hint, type) and (issubclass(hint, Enum) or is_record(hint)):
            yield hint
        for part in get_args(hint):
            yield from inside(part)

    hints = () if kind in _NAMES else annotations(kind).values()
    return {class_name(x): x for hint in hints for x in inside(hint) if x not in _NAMES}


@cache
def row_of(kind: Any) -> Record:
    """A user's class gives its fields their own names, unless it inherits them from a row."""
    if kind in _ROWS:
        return _ROWS[kind]
    bases = [_ROWS[x] for x in reversed(kind.__mro__) if x in _ROWS]
    inherited = {inside: name for row in bases for name, inside in row.attributes.items()}
    return Record(kind, " ".join(f"{inherited.get(x, x)}:{x}" for x in annotations(kind)))
