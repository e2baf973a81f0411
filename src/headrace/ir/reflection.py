"""Users' own classes of nodes and transformations: their names, and what their fields may hold."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints


def is_own(kind: type) -> bool:
    """Whether Headrace defines it."""
    return kind.__module__.partition(".")[0] == "headrace"


def class_name(kind: type) -> str:
    """A user's class keeps its module, so that no class of a later release can take its place."""
    return kind.__name__ if is_own(kind) else f"{kind.__module__}:{kind.__qualname__}"


def subclasses(base: type[object]) -> Iterator[type]:
    """All that have been defined so far."""
    for kind in base.__subclasses__():
        yield kind
        yield from subclasses(kind)


@cache
def annotations(kind: Any) -> dict[str, Any]:
    """Of each field of a dataclass or a named tuple."""
    try:
        hints = get_type_hints(kind)
    except NameError:  # A class inside a function may name what only that function sees.
        hints = get_type_hints(next(filter(is_own, kind.__mro__), object))
    names = getattr(kind, "_fields", None) or [x.name for x in dataclasses.fields(kind) if x.init]
    return {name: hints.get(name, Any) for name in names}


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
