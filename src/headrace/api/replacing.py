"""The arguments of `SDFG.replace`, as a transformation that a history can hold."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from headrace.dialect.symbols import Size, symbol
from headrace.transforms.cleanup.replace import Formula, Replace


def replacement(old: Any, new: Any, optional: Iterable[str]) -> Replace:
    if isinstance(old, Mapping) != (new is None):
        raise TypeError("replace takes what to replace and what with, or one dictionary of those")
    pairs = [(_name(x), y) for x, y in (old.items() if new is None else [(old, new)])]
    names = tuple((x, y) for x, y in pairs if isinstance(y, str))
    values = tuple((x, _formula(y)) for x, y in pairs if not isinstance(y, str))
    return Replace(names, values, tuple(optional))


def _name(old: object) -> str:
    if not isinstance(old, str | symbol):
        raise TypeError(f"what is replaced must be a name or a symbol, not {old!r}")
    return str(old)


def _formula(new: Any) -> Formula:
    if isinstance(new, Size):
        formula: Formula = new.evaluate(str, lambda function, *sides: (function.__name__, *sides))
        return formula
    try:
        return operator.index(new)
    except TypeError:
        raise TypeError(
            f"a replacement must be a name, an integer or an expression of symbols, not {new!r}"
        ) from None
