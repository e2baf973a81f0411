"""Logarithms, and the inverse hyperbolic functions.

All write their argument as 2^k (1 + f), with a whole k and 1 + f between √½ and √2.
"""

import math

from headrace.expr.elementary import coefficients as fitted
from headrace.expr.elementary.exponentials import exp, exp2
from headrace.expr.elementary.steps import Number, fused, mad, polynomial, sqrt, where

_HUGE = 2.0**60  # Beside it, one is nothing.


def _split_normal(x: Number) -> tuple[Number, Number, Number]:
    """k, f and the bits of 2^k."""
    format, root = x.format, x.format.bits_of(math.sqrt(0.5))
    moved, mask = x.bits + (format.bits_of(1) - root), (1 << format.fraction) - 1
    k = (moved >> format.fraction | format.bits_of(format.shifter)).as_float
    f = ((moved & mask) + root).as_float - 1
    return k - (format.shifter + format.bias), f, moved & ~mask


def split(x: Number) -> tuple[Number, Number]:
    """k and f."""
    scale = where(x < 2.0 ** (1 - x.format.bias), 2.0**64, 0)  # For a denormal.
    k, f, _ = _split_normal(mad(x, scale, x))
    return mad(scale, -64 / 2.0**64, k), f


def _tail(f: Number) -> tuple[Number, Number]:
    """Two factors of log(1 + f) - f. Double precision takes the quicker series of 2 atanh(s)."""
    if f.format.width == 32:
        return f * f, polynomial(f, f.row(fitted.LOG))
    s = f / (f + 2)
    z = s * s
    return s, mad(z, polynomial(z, f.row(fitted.LOG)), -f)


def _natural(k: Number, f: Number, f_low: Number | None = None) -> Number:
    ln_2, ln_2_low = k.row(fitted.LN_2)
    if k.format.width == 32 and f_low is None:  # ln 2 happens to be very near a float.
        return mad(k, math.log(2), mad(*_tail(f), f))
    low = k * ln_2_low if f_low is None else mad(k, ln_2_low, f_low)
    return mad(k, ln_2, mad(*_tail(f), low) + f)


def _at_the_ends(result: Number, x: Number, pole: float = 0) -> Number:
    below = where(x < pole, math.nan, -math.inf)
    return where(x <= pole, below, where(x < math.inf, result, x))


def log(x: Number) -> Number:
    (k, f), (ln_2, ln_2_low) = split(x), x.row(fitted.LN_2)
    if x.format.width == 32:
        return _at_the_ends(_natural(k, f), x)
    head = mad(k, ln_2, f)  # Python's floats should seldom differ from Python's own results.
    low = mad(k, ln_2_low, mad(k, ln_2, -head) + f)
    return _at_the_ends(head + mad(*_tail(f), low), x)


def log2(x: Number) -> Number:
    k, f = split(x)
    return _at_the_ends(mad(mad(*_tail(f), f), x.row(fitted.LOG2_E)[0], k), x)


def log10(x: Number) -> Number:
    (k, f), factor = split(x), x.row(fitted.LOG10_E)[0]
    (first, second), (log_2, log_2_low) = _tail(f), x.row(fitted.LOG10_2)
    small = mad(first * factor, second, k * log_2_low)
    return _at_the_ends(mad(k, log_2, fused(f, factor, small)), x)


def _split_successor(x: Number) -> tuple[Number, Number, Number, Number]:
    """k and f of 1 + x, then 2^-k, and another f for a huge x, whose 2^-k would underflow.

    The first f is computed from x itself, since 1 + x has lost its last bits.
    """
    k, rounded, power = _split_normal(x + 1)
    inverse = (2 * x.format.bits_of(1) - power).as_float
    return k, mad(x, inverse, inverse - 1), inverse, rounded


def _log1p_of_moderate(x: Number) -> Number:
    return _natural(*_split_successor(x)[:2])


def log1p(x: Number) -> Number:
    k, f, _, rounded = _split_successor(x)
    result = _natural(k, where(x > _HUGE, rounded, f))
    return _at_the_ends(where(x.equals(0), x, result), x, pole=-1)


def _area(x: Number, y: Number, y_low: Number | None = None) -> Number:
    """log(1 + y + y_low), which for a huge x is log 2x."""
    is_huge = x > _HUGE
    k, f, inverse, rounded = _split_successor(where(is_huge, x, y))
    f_low = where(is_huge, math.log(2), 0 if y_low is None else y_low * inverse)
    return where(x < math.inf, _natural(k, where(is_huge, rounded, f), f_low), x)


def arcsinh(x: Number) -> Number:
    a = abs(x)
    return _area(a, a + a * a / (sqrt(mad(a, a, 1)) + 1)).flipped(x.sign)


def arccosh(x: Number) -> Number:
    """log(1 + t + √(t² + 2t)), with t = x - 1. Near one, the root's rounding would show."""
    t = x - 1
    root = sqrt(mad(t, t, t + t))
    slope = (x.format.bits_of(0.9375) + x.format.bits_of(0.5) - root.bits).as_float  # About 1/2√.
    y, excess = root + t, fused(t, t, fused(root, -root, t + t))
    return where(x < 1, math.nan, _area(x, y, mad(excess, slope, (root - y) + t)))


def arctanh(x: Number) -> Number:
    a = abs(x)
    result = _log1p_of_moderate(mad(a + a, a / (1 - a), a + a)) * 0.5
    return where(a < 1, result, where(a.equals(1), math.inf, math.nan)).flipped(x.sign)


def _log1p_of_fraction(x: Number) -> Number:
    return where(x <= 1, _log1p_of_moderate(x), x)


def logaddexp(x: Number, y: Number) -> Number:
    larger = where(x > y, x, y)
    return where(x.equals(y), x + math.log(2), larger + _log1p_of_fraction(exp(-abs(x - y))))


def logaddexp2(x: Number, y: Number) -> Number:
    rest = _log1p_of_fraction(exp2(-abs(x - y)))
    return where(x.equals(y), x + 1, mad(rest, x.row(fitted.LOG2_E)[0], where(x > y, x, y)))
