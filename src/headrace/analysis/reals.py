"""The numbers between which a float lies, unless it is a NaN.

The bounds are wide enough for any rounding, so they hold whatever liberties the optimizer takes.
"""

import math
from collections import Counter
from collections.abc import Callable

from headrace.analysis.intervals import Interval
from headrace.expr import FLOAT32, FLOAT64, Apply, Const, Expr, is_op, subexpressions

ANY_REAL: Interval = -math.inf, math.inf
_NOT_NEGATIVE: Interval = 0, math.inf
_BOUNDED = dict.fromkeys(("sin", "cos", "tanh", "arctan", "erf"), (-2.0, 2.0))
_RANGES = {**_BOUNDED, **dict.fromkeys(("cosh", "hypot", "exp2"), _NOT_NEGATIVE)}
_MOST_FACTORS = 16
_TINY, _HUGE, _ROUNDING = 1e-30, 1e30, 1e-4  # All within reach of single precision.


def real_interval(x: Expr, interval: Callable[[Expr], Interval]) -> Interval:
    """`interval` gives those of its operands."""
    if x.type not in (FLOAT32, FLOAT64) or not isinstance(x, Apply | Const):
        return ANY_REAL
    if isinstance(x, Const):
        return (float(x.value),) * 2 if math.isfinite(x.value) else ANY_REAL
    low, high = _exact(x, interval)
    return _below(low), -_below(-high)


def _below(end: float) -> float:
    if end < 0:
        return -math.inf if end < -_HUGE else min(end * (1 + _ROUNDING), -_TINY)
    return 0 if end < _TINY else min(end * (1 - _ROUNDING), _HUGE)


def _exact(x: Apply, interval: Callable[[Expr], Interval]) -> Interval:
    if any(y.type.kind == "c" for y in x.operands):
        return ANY_REAL
    (low, high), (other_low, other_high) = map(interval, (x.operands * 2)[-2:])
    match x.op.name:
        case "cast":
            return low, high
        case "negative":
            return -high, -low
        case "add":
            return low + other_low, high + other_high
        case "subtract":
            return low - other_high, high - other_low
        case "multiply" | "divide":
            return _of_product(x, interval)
        case "where" | "select":
            return min(low, other_low), max(high, other_high)
        case "absolute" | "fabs":
            return max(low, -high, 0), max(-low, high)
        case "sqrt":
            return math.sqrt(max(low, 0)), math.sqrt(max(high, 0))
        case "exp":
            return 0, math.inf if high > math.log(_HUGE) else math.exp(high) + _TINY
    return _RANGES.get(x.op.name, ANY_REAL)


def _of_product(x: Expr, interval: Callable[[Expr], Interval]) -> Interval:
    """Only its sign, for which a factor that comes twice does not count."""
    factors, pending, sign = Counter[Expr](), [x], 1
    while pending:
        if factors.total() > _MOST_FACTORS:
            return ANY_REAL
        if is_op(y := pending.pop(), "multiply", "negative"):
            sign, pending = -sign if is_op(y, "negative") else sign, [*pending, *y.operands]
        elif is_op(y, "divide") and not (ends := interval(y.operands[1]))[0] <= 0 <= ends[1]:
            pending += y.operands  # A divisor that may be zero may be -0.0.
        elif y is x:
            return ANY_REAL
        else:
            factors[y] += 1
    for low, high in (interval(y) for y, count in factors.items() if count % 2):
        sign *= 1 if low >= 0 else -1 if high <= 0 else 0
    return _NOT_NEGATIVE if sign > 0 else (-math.inf, 0) if sign < 0 else ANY_REAL


def is_of_floats(condition: Expr) -> bool:
    tests = (x for x in subexpressions(condition) if isinstance(x, Apply) and x.type.kind == "b")
    return all(x.operands[0].type.kind in "bf" for x in tests) and isinstance(condition, Apply)
