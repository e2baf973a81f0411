"""The exponential, hyperbolic and error functions.

All write e^x as 2^n e^r, with a whole n and |r| <= ln 2 / 2. An argument that is out of range goes
through the same steps, and the nonsense that comes of it is replaced at the end.
"""

import math
from typing import NamedTuple

from headrace.expr.elementary import coefficients as fitted
from headrace.expr.elementary.steps import Number, fused, mad, polynomial, where


class _Reduced(NamedTuple):
    shifted: Number  # Its lowest bits hold n, plus an offset.
    high: Number  # With `low`, it adds up to r. It is exact.
    low: Number
    r: Number


def _reduce(x: Number, offset: int, rest: Number | None = None) -> _Reduced:
    shifter, (ln_2, ln_2_low) = x.format.shifter + offset, x.row(fitted.LN_2)
    shifted = mad(x, x.row(fitted.LOG2_E)[0], shifter)
    n = shifted - shifter
    high = mad(n, -ln_2, x)
    if rest is None:
        return _Reduced(shifted, high, n * -ln_2_low, mad(n, -ln_2_low, high))
    low = mad(n, -ln_2_low, rest)
    return _Reduced(shifted, high, low, high + low)


def _power_of_two(shifted: Number) -> Number:
    """2^n, if the offset was the bias."""
    return (shifted.bits << shifted.format.fraction).as_float


def _scaled(x: Number, shifted: Number) -> Number:
    """x 2^n, if the offset was twice the bias. Two factors reach denormals and infinity too."""
    fraction = x.format.fraction
    first = (shifted.bits >> 1) << fraction
    return x * first.as_float * ((shifted.bits << fraction) - first).as_float


def _saturated(result: Number, x: Number, unit: float = math.log(2)) -> Number:
    limit = 1.5 * x.format.bias * unit
    return where(x > limit, math.inf, where(x < -limit, 0, result))


def _in_two_parts(reduced: _Reduced) -> tuple[Number, Number]:
    """e^r, to some bits more than one float holds."""
    _, high, low, r = reduced
    head = high + 1
    return head, mad(r * r, polynomial(r, r.row(fitted.EXP)), (1 - head) + high + low)


def _roughly(r: Number) -> Number:
    return polynomial(r, [1, 1, *r.row(fitted.EXP)], leading=2)


def exp_of_sum(x: Number, rest: Number | None) -> Number:
    """So nearly rounded right, that a result which a float can hold is exact."""
    reduced = _reduce(x, 2 * x.format.bias, rest)
    head, tail = _in_two_parts(reduced)
    return _saturated(_scaled(head + tail, reduced.shifted), x)


def exp(x: Number) -> Number:
    if x.format.width == 64:  # Python's floats should seldom differ from Python's own results.
        return exp_of_sum(x, None)
    reduced = _reduce(x, 2 * x.format.bias)
    return _saturated(_scaled(_roughly(reduced.r), reduced.shifted), x)


def _reduce_base_two(x: Number, offset: int, factor: float = 1) -> tuple[Number, Number]:
    """n as `_reduce` gives it, and 2^(factor x - n)."""
    shifted = mad(x, factor, shifter := x.format.shifter + offset)
    r = mad(x, factor, shifter - shifted)
    return shifted, polynomial(r, [1, *x.row(fitted.EXP2)], leading=2)


def exp2(x: Number) -> Number:
    shifted, power = _reduce_base_two(x, 2 * x.format.bias)
    return _saturated(_scaled(power, shifted), x, unit=1)


def expm1(x: Number) -> Number:
    """Half of 2^n (1 + r + r² P(r)) - 1 is computed, since 2^n may overflow."""
    shifted, high, low, r = _reduce(x, x.format.bias - 1)
    half, tail = _power_of_two(shifted), mad(r * r, polynomial(r, r.row(fitted.EXPM1)), low)
    result = mad(half, tail, mad(half, high, half - 0.5)) * 2
    result = where(abs(x) < 2.0**-60, x, result)
    return where(x > x.by_width(89, 710), math.inf, where(x < -40, -1, result))


def _hyperbolic(a: Number, is_sine: bool) -> Number:
    """By the theorem for the sum of n ln 2 and r. All is halved, since 2^n may overflow."""
    shifted, high, low, r = _reduce(a, a.format.bias - 2)
    up, z = _power_of_two(shifted), r * r
    down = where(a > 40, 0, (a.format.bits_of(1 / 16) + a.format.bits_of(1) - up.bits).as_float)
    first, second = (up - down, up + down) if is_sine else (up + down, up - down)
    odd = mad(r * z, polynomial(z, a.row(fitted.SINH)), low)
    even = z * polynomial(z, a.row(fitted.COSH))
    if is_sine:
        half = mad(second, high, first) + mad(first, even, second * odd)
    else:
        half = up + mad(second, high + odd, mad(first, even, down))
    return where(a > a.by_width(89.5, 710.6), math.inf, half * 2)


def sinh(x: Number) -> Number:
    a = abs(x)
    return where(a < 2.0**-60, a, _hyperbolic(a, is_sine=True)).flipped(x.sign)


def cosh(x: Number) -> Number:
    return _hyperbolic(abs(x), is_sine=False)


def tanh(x: Number) -> Number:
    """a + a³ P(a²) near zero, and otherwise 1 - 2 / (e^2a + 1)."""
    a, z = abs(x), x * x
    near = mad(a * z, polynomial(z, x.row(fitted.TANH)), a)
    shifted, power = _reduce_base_two(a, x.format.bias, 2 * x.row(fitted.LOG2_E)[0])
    far = 1 - 2 / mad(power, _power_of_two(shifted), 1)
    return where(a > 20, 1, where(a < 0.625, near, far)).flipped(x.sign)


def erf(x: Number) -> Number:
    """a + a P(a²) below one, and otherwise 1 - 2^Q(a - 1)."""
    a = abs(x)
    near = mad(a, polynomial(x * x, x.row(fitted.ERF), leading=2), a)
    shifted, power = _reduce_base_two(polynomial(a - 1, x.row(fitted.ERF_TAIL)), x.format.bias)
    far = mad(-power, _power_of_two(shifted), 1)
    return where(a > x.by_width(4, 6), 1, where(a < 1, near, far)).flipped(x.sign)


def erfc(x: Number) -> Number:
    """e^-a² (1 + t P(t - 1/2)) / (1 + 2a), with t = a / (a + 4)."""
    a, square = abs(x), x * x
    reduced = _reduce(-square, 2 * x.format.bias, fused(-a, a, square))
    head, tail = _in_two_parts(reduced)
    t, power = a / (a + 4), head + tail
    excess = t * polynomial(t - 0.5, x.row(fitted.ERFC), leading=3)
    divisor = mad(a, 2, 1)
    inverse = 1 / divisor
    quotient = mad(power, excess, power) * inverse
    rest = fused(power, excess, fused(-quotient, divisor, head) + tail)
    rest = mad(-quotient, mad(a, 2, 1 - divisor), rest)  # For the rounding of the divisor.
    result = _scaled(mad(rest, inverse, quotient), reduced.shifted)
    result = where(a > x.by_width(10.2, 27.5), 0, result)
    return where(x < 0, 2 - result, result)
