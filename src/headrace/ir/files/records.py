"""The classes that a file may name, and what their fields may hold, from their annotations."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from headrace.expr import Op, Resolver, Type
from headrace.ir.nodes import Node, Source


def tag(kind: type) -> str:
    """A user's class keeps its module, so that no class of a later release can take its place."""
    is_own = kind.__module__.partition(".")[0] == "headrace"
    return kind.__name__ if is_own else f"{kind.__module__}:{kind.__qualname__}"


def is_record(kind: Any) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return is_named_tuple or (dataclasses.is_dataclass(kind) and kind not in (Op, Resolver, Type))


@cache
def fields(kind: Any) -> dict[str, Any]:
    """The annotation of each field."""
    try:
        hints = get_type_hints(kind)
    except NameError:  # A class inside a function may name what only that function sees.
        hints = get_type_hints(next(x for x in kind.__mro__ if tag(x) == x.__name__))
    names = getattr(kind, "_fields", None) or [x.name for x in dataclasses.fields(kind) if x.init]
    if kind is Source:
        names.remove("frames")
    return {name: hints.get(name, Any) for name in names}


def subclasses(base: type[object]) -> Iterator[type]:
    """All that have been defined so far."""
    for kind in base.__subclasses__():
        yield kind
        yield from subclasses(kind)


def kinds_of_nodes() -> list[type]:
    """Those that are added while lowering are in no file."""
    lowerings = "headrace.targets.", "headrace.distribute."
    return [x for x in subclasses(Node) if not x.__module__.startswith(lowerings)]


def kinds_in(hint: Any) -> Iterator[type]:
    """The records and enumerations that an annotation mentions."""
    if isinstance(hint, type) and (issubclass(hint, Enum) or is_record(hint)):
        yield hint
    for part in get_args(hint):
        yield from kinds_in(part)


def conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (dict, Mapping):
        return type(value) is dict and all(all(map(conforms, x, parts)) for x in value.items())
    if origin in (tuple, list, Sequence, frozenset):
        if not isinstance(value, frozenset if origin is frozenset else tuple):
            return False
        if origin is tuple and parts and parts[-1] is not ...:
            return len(value) == len(parts) and all(map(conforms, value, parts))
        return not parts or all(conforms(item, parts[0]) for item in value)
    if origin in (int, float, complex):
        return type(value) in (int, float, complex)[: (int, float, complex).index(origin) + 1]
    return origin is Any or not isinstance(origin, type) or isinstance(value, origin)


def spelled(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else re.sub(r"(\w+\.)+", "", str(hint))
