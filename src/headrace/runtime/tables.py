"""Nested lists and tuples of many numbers, which a probe turns into one array for each call."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

FORM, VALUES, INTEGERS = (f"{__name__}:{name}" for name in ("form", "values", "integers"))
_NUMBERS = {bool, int, float, complex, *(np.dtype(code).type for code in "?bhilBHILefdFD")}
_MOST_LEVELS = 16


def survey(table: Any) -> tuple[list[type], set[type], list[Any]] | None:
    """The class of each level, those of the numbers, and the numbers, if they can be an array."""
    levels, items, kinds = list[type](), [table], {type(table)}
    while kinds in ({list}, {tuple}) and len(levels) < _MOST_LEVELS:
        if len(set(map(len, items))) > 1:
            return None
        levels += kinds
        items = [*itertools.chain.from_iterable(items)]
        kinds = set(map(type, items))
    if not levels or (len(kinds) != 1 and kinds != {int, float}):
        return None
    if int in kinds:
        limit = 2**53 if float in kinds else 2**63
        if any(type(x) is int and not -limit <= x < limit for x in items):
            return None
    return (levels, kinds, items) if kinds <= _NUMBERS else None


def form(table: Any) -> str:
    found = survey(table)
    return " ".join(x.__name__ for x in (*found[0], *sorted(found[1], key=str))) if found else ""


def values(table: Any) -> Any:
    return np.array(table)


def integers(table: Any) -> Any:
    """Where a table of floats and integers holds the latter."""
    return np.vectorize(lambda x: type(x) is int, [bool])(np.array(table, object))


def rebuilt(numbers: Any, are_integers: Any, levels: Sequence[type], kind: type) -> Any:
    if not levels:
        return (int if are_integers else kind)(numbers)
    marks = itertools.repeat(None) if are_integers is None else are_integers
    return levels[0](rebuilt(x, y, levels[1:], kind) for x, y in zip(numbers, marks, strict=False))
