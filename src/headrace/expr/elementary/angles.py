"""The trigonometric functions and their inverses.

An angle is written as n π/2 + r, with a whole n and |r| <= π/4. For usual angles three
multiply-adds do that. A huge one needs many more bits of π, and so has a reduction of its own.
"""

import math
from typing import NamedTuple

from headrace.expr.elementary import coefficients as fitted
from headrace.expr.elementary.steps import (
    FORMATS,
    Number,
    fused,
    look_up,
    mad,
    polynomial,
    sqrt,
    where,
)

SMALL_ANGLE = 0.75
HUGE_ANGLE = {32: 2.0**17, 64: 2.0**40}


class Reduced(NamedTuple):
    """The size of an angle."""

    quadrant: Number  # Its lowest bits are those of n.
    r: Number
    high: Number  # With `low`, it adds up to r more exactly.
    low: Number


def reduce_small(x: Number) -> Reduced:
    """What `reduce_usual` would give. A sequential loop need not wait for that."""
    return Reduced(x.bits.like(0), abs(x), abs(x), x.like(0))


def reduce_usual(x: Number) -> Reduced:
    a, (first, second, third) = abs(x), x.row(fitted.HALF_PI)
    shifted = mad(a, 2 / math.pi, x.format.shifter)
    n = shifted - x.format.shifter
    exact = fused(n, -first, a)
    product = n * second
    high = exact - product
    low = mad(n, -third, (exact - high) - product - fused(n, second, -product))
    return Reduced(shifted.bits, mad(n, -third, fused(n, -second, exact)), high, low)


def reduce_huge(x: Number) -> Reduced:
    """Payne and Hanek's method: multiplies by just those bits of 1/2π that give no whole turns."""
    double = FORMATS[64]
    a = abs(x).converted(double)
    digits, start = a.bits & (1 << 52) - 1 | 1 << 52, (a.bits >> 52) - (1023 + 52 - 64)
    words = [look_up(fitted.TURNS_PER_RADIAN, (start >> 6) + k) for k in range(4)]
    shift = start & 63
    first, second, third = (words[k] << shift | words[k + 1] >> 1 >> 63 - shift for k in range(3))
    # The fraction of a turn, in two words.
    left, right = digits * second, digits.then("high_product", third)
    carry = ((left >> 1) + (right >> 1) + (left & right & 1)) >> 63
    upper, lower = digits * first + digits.then("high_product", second) + carry, left + right
    # What lies beyond the nearest quarter, in quarters, as three floats that hold it exactly.
    big = (upper << 2 & ~0x7FF).converted(double) * 2.0**-64
    middle = ((upper & 0x1FF) << 44 | lower >> 20).converted(double) * 2.0**-106
    small = (lower & 0xFFFFF).converted(double) * 2.0**-126
    rest = big + middle
    rest_low = (big - rest) + middle + small
    half_pi, half_pi_low, _ = a.row(fitted.HALF_PI)
    product = rest * half_pi
    product_low = mad(rest_low, half_pi, mad(rest, half_pi_low, fused(rest, half_pi, -product)))
    high = (product + product_low + (a - a)).converted(x.format)  # Infinity gives NaN.
    low = (product - high.converted(double) + product_low).converted(x.format)
    quadrant = (upper + (1 << 61) >> 62).converted(x.format) + x.format.shifter
    return Reduced(quadrant.bits, high, high, low)


def _is_odd(quadrant: Number) -> Number:
    """Asked of a float, since the oldest vector units cannot compare 64-bit integers."""
    return abs((quadrant << quadrant.format.width - 2).as_float) > 0


def _sine_and_cosine(r: Number) -> tuple[Number, Number]:
    z = r * r
    sine = mad(r * z, polynomial(z, r.row(fitted.SIN), leading=2), r)
    return sine, polynomial(z, [1, *r.row(fitted.COS)], leading=4)


def sin(x: Number, angle: Reduced) -> Number:
    (sine, cosine), width = _sine_and_cosine(angle.r), x.format.width
    sign = (angle.quadrant << width - 2 ^ x.bits) & 1 << width - 1
    return where(_is_odd(angle.quadrant), cosine, sine).flipped(sign)


def cos(x: Number, angle: Reduced) -> Number:
    (sine, cosine), width = _sine_and_cosine(angle.r), x.format.width
    sign = angle.quadrant + 1 << width - 2 & 1 << width - 1
    return where(_is_odd(angle.quadrant), sine, cosine).flipped(sign)


def tan(x: Number, angle: Reduced) -> Number:
    """r + r³ P(r²), or in an odd quadrant -1 over that, with a correction for its rounding."""
    quadrant, _, r, low = angle
    z = r * r
    tail = mad(r * z, polynomial(z, x.row(fitted.TAN), leading=2), low)
    tangent = r + tail
    inverse = -1 / tangent
    error = mad(inverse, (r - tangent) + tail, fused(inverse, tangent, 1))
    return where(_is_odd(quadrant), mad(inverse, error, inverse), tangent).flipped(x.sign)


def _turned(quarters: Number, u: Number, z: Number, terms: dict[int, tuple[float, ...]]) -> Number:
    """quarters π/2 + u + u z P(z)."""
    half_pi, low = u.row(fitted.SHORT_HALF_PI)
    head = mad(quarters, half_pi, u)
    lost = mad(quarters, half_pi, -head) + u
    return head + mad(u * z, polynomial(z, u.row(terms)), mad(quarters, low, lost))


def _half_angle(x: Number) -> tuple[Number, Number, Number]:
    """Beyond 1/2, arccos |x| is 2 arcsin √z, with z = (1 - |x|) / 2. Gives the test, z and 2√z."""
    is_far, z = abs(x) > 0.5, mad(abs(x), -0.5, 0.5)
    return is_far, where(is_far, z, x * x), sqrt(z) * 2


def arcsin(x: Number) -> Number:
    is_far, z, chord = _half_angle(x)
    result = _turned(where(is_far, 1, 0), where(is_far, -chord, abs(x)), z, fitted.ARCSIN)
    return result.flipped(x.sign)


def arccos(x: Number) -> Number:
    is_far, z, chord = _half_angle(x)
    quarters = where(is_far, where(x < 0, 2, 0), 1)
    return _turned(quarters, where(is_far, chord.flipped(x.sign), -x), z, fitted.ARCSIN)


def arctan(x: Number) -> Number:
    """Measured from the nearest of 0, π/4 and π/2."""
    a = abs(x)
    is_steep, offset = a > 2, where(a < 0.5, 0, 1)
    rise = where(is_steep, -1, a - offset)
    u = rise / where(is_steep, a, mad(a, offset, 1))
    quarters = where(is_steep, 1, offset * 0.5)
    return _turned(quarters, u, u * u, fitted.ARCTAN).flipped(x.sign)


def arctan2(y: Number, x: Number) -> Number:
    """Measured from the nearest multiple of π/4."""
    a, b = abs(y), abs(x)
    is_steep, is_flat = a - b > b, -(a - b) > a
    scale = where(a > 1, 0.5, 2.0**60)  # So that a + b cannot overflow, nor a - b be denormal.
    rise = where(is_steep, -b, where(is_flat, a, mad(a, scale, -(b * scale))))
    u = rise / where(is_steep, a, where(is_flat, b, mad(a, scale, b * scale)))
    u = where(a.equals(b), 0, u)  # Also for two zeros, or two infinities.
    quarters = where(is_steep, 1, where(is_flat, 0, where(a.equals(0), 0, 0.5)))
    # Left of the axis, the angle is π less that.
    quarters = quarters.flipped(x.sign) + (1 - x.like(1).flipped(x.sign))
    return _turned(quarters, u.flipped(x.sign), u * u, fitted.ARCTAN).flipped(y.sign)
