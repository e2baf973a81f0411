"""Tells when Python's value of a math function of constants is not the one that code would compute.

Such a call is compiled like any other, so that an input has one result throughout a program.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.expr import elementary

_OPERATIONS: dict[int, str] = {
    id(function): name
    for name in (*elementary.DEFINITIONS, *elementary.TRIGONOMETRIC)
    for function in (getattr(np, name, None), getattr(math, name.replace("arc", "a"), None))
    if function
} | dict.fromkeys(map(id, (pow, operator.pow, operator.ipow, math.pow, np.float_power)), "power")


def differs_from_code(callee: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    if callee is math.dist:
        return differs_from_code(math.hypot, [x - y for x, y in zip(*args, strict=True)], {})
    if (name := _OPERATIONS.get(id(callee))) is None:
        return False
    if name == "power" and args[1:] in ([2], (2,)):  # A product, and too common to test.
        return False
    if callee is math.log and len(args) == 2:
        return any(differs_from_code(callee, [x], {}) for x in args)
    if callee is math.hypot and len(args) != 2:
        return len(args) > 2 and _chained_hypot(args) != {callee(*args)}
    with np.errstate(all="ignore"):
        results = np.asarray(callee(*args, **keywords))
        if results.dtype.char not in "efd":
            return False
        try:
            operands = [np.asarray(x, results.dtype) for x in args]
        except OverflowError:  # Code could not even hold this integer.
            return False
    cases = np.broadcast(results, *operands)
    return not all(elementary.agrees(name, given, result) for result, *given in cases)


def _chained_hypot(coordinates: Sequence[Any]) -> set[Any]:
    lengths = set()
    for has_fma in True, False:
        length, *others = map(np.float64, coordinates)
        for x in others:
            length = elementary.compute("hypot", (length, x), has_fma)
        lengths.add(length)
    return lengths
