"""What a callback changes among the things that compiled code reads from outside.

A number that its code may assign is read again after it. Any other change that compiled code would
miss raises an error.
"""

import dis
import functools
import operator
import sys
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace.runtime import sources
from headrace.runtime.probes import ABSENT, Access, follow

_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_NO_ASSIGNERS = {"headrace", "numpy", *sys.stdlib_module_names}
_MADE_ANEW = (int, float, str, np.generic, MethodType, BuiltinMethodType)
_WRAPPED = ("__func__", "func", "function", "fget", "fset", "__wrapped__")


def assigned_names(callee: Any) -> str:
    """The attributes, outer variables and keys that it, or what it calls, assigns by name."""
    owner = getattr(callee, "__self__", callee)
    functions = tuple(_functions_in(callee))
    return _assigned(functions, owner if isinstance(owner, type) else type(owner))


@functools.lru_cache(maxsize=1024)  # Each call asks.
def _assigned(roots: tuple[FunctionType, ...], kind: type) -> str:
    pending = [*roots, *_functions_in(getattr(kind, "__call__", None))]  # noqa: B004
    seen, assigned = set(pending), set[str]()
    while pending:
        function = pending.pop()
        file = function.__code__.co_filename
        if str(function.__module__).partition(".")[0] in _NO_ASSIGNERS and sources.is_installed(
            file
        ):
            continue
        codes: list[CodeType] = [*sources.codes_in(function.__code__)]
        steps = [step for code in codes for step in dis.get_instructions(code)]
        if any(x.opname == "STORE_SUBSCR" or x.argrepr.endswith("setattr") for x in steps):
            # Any of its strings may be the key.
            texts = (x for code in codes for x in code.co_consts if isinstance(x, str))
            assigned.update(filter(str.isidentifier, texts))
        assigned |= {step.argval for step in steps if step.opname in _STORES}
        names = {name for code in codes for name in code.co_names}
        new = {*_callees(function, names, kind)} - seen
        if sources.is_installed(file):  # A whole library would take long, and assign many names.
            new = {x for x in new if x.__code__.co_filename == file}
        pending += new
        seen |= new
    return " ".join(sorted(assigned))


def _callees(function: FunctionType, names: set[str], kind: type) -> Iterator[FunctionType]:
    """Methods are taken from every class in sight that has one of that name."""
    outer = [function.__globals__.get(name) for name in names]
    outer += [_now(x, Access.ATTRIBUTE, "cell_contents") for x in function.__closure__ or ()]
    classes = {kind, *map(type, outer)}
    classes |= {x for x in function.__globals__.values() if isinstance(x, type)}
    outer += [follow(x, Access.MEMBER, name) for x in classes for name in names]
    outer += [vars(x).get(name) for x in outer if isinstance(x, ModuleType) for name in names]
    return (found for x in outer for found in _functions_in(x))


def _functions_in(value: Any) -> Iterator[FunctionType]:
    if isinstance(value, FunctionType):
        yield value
    for name in _WRAPPED if callable(value) or isinstance(value, property | classmethod) else ():
        if name in dir(value) and (inner := getattr(value, name)) is not value:
            yield from _functions_in(inner)


def _now(owner: Any, access: int, key: Any) -> Any:
    try:
        return follow(owner, Access(access), key)
    except (AttributeError, KeyError, ValueError):
        return ABSENT


def reread(owner: Any, access: int, key: str, kinds: Sequence[type], tag: Any, *cells: Any) -> None:
    """Stores a number in the cell for its class. The tag says which that is, or -1 for none."""
    value = _now(owner, access, key)
    is_wide = type(value) is int and not -(2**63) <= value < 2**63
    tag[()] = place = kinds.index(type(value)) if type(value) in kinds and not is_wide else -1
    if place >= 0:
        cells[place][()] = value


def observe(*places: tuple[str, Any, int, Any, bool]) -> list[Any]:
    """Each place has a name, the way to it, and whether the items of what it holds count too."""
    return [(place, _view(*place[1:])) for place in places]


def _view(owner: Any, access: int, key: Any, has_items: bool) -> list[Any]:
    value = _now(owner, access, key)
    shape = value.shape if isinstance(value, np.ndarray) else ()
    return [value, *shape, *(_items(value) if has_items else ())]


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    if not isinstance(value, list | tuple):
        return []
    if {list, tuple}.isdisjoint(map(type, value)):
        return list(value)
    return [*value, *(x for row in value if type(row) in (list, tuple) for x in _items(row))]


def require_unchanged(observed: Sequence[Any], *_: Any) -> None:
    for place, before in observed:
        if not _are_same(before, _view(*place[1:])):
            raise RuntimeError(
                f"a callback has changed {place[0]}, which compiled code read when the call "
                "started and needs again; change the elements of an array, or return the new value"
            )


def _are_same(before: Sequence[Any], after: Sequence[Any]) -> bool:
    if len(before) != len(after):
        return False
    return all(map(operator.is_, before, after)) or all(
        x is y or (type(x) is type(y) and isinstance(x, _MADE_ANEW) and x == y)
        for x, y in zip(before, after, strict=True)
    )


def lending(lists: Sequence[Any], function: Any, args: Sequence[Any], keywords: Any) -> Any:
    """Calls a callback whose arguments at the places `lists` are copies of compiled code's own."""
    given = dict(enumerate(args)) | dict(keywords)
    before = [_items(given[place]) for place in lists]
    result = function(*args, **dict(keywords))
    if not all(_are_same(x, _items(given[k])) for x, k in zip(before, lists, strict=True)):
        raise RuntimeError(
            "a callback has changed a list or a dictionary that compiled code made, and of which "
            "it gets only a copy; make that outside the program, or return the new value"
        )
    return result
