"""Powers, cube roots and the hypotenuse."""

import math

from headrace.expr.elementary import coefficients as fitted
from headrace.expr.elementary.exponentials import exp_of_sum
from headrace.expr.elementary.logarithms import split
from headrace.expr.elementary.steps import Number, fused, mad, polynomial, sqrt, where


def _long_log(x: Number) -> tuple[Number, Number]:
    """k ln 2 + 2s + s³ (2/3 + s² P(s²)), with s = f / (2 + f), as the sum of two floats.

    Each `_low` is what the rounding of its namesake has lost.
    """
    (k, f), (ln_2, ln_2_low) = split(x), x.row(fitted.LN_2)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = fused(-s, f, mad(s, -2, f)) * inverse
    z = s * s
    z_low = fused(s, s, -z)
    cube = z * s
    cube_low = mad(z_low, s, fused(z, s, -cube))
    series, (thirds, thirds_low) = polynomial(z, x.row(fitted.LONG_LOG)), x.row(fitted.TWO_THIRDS)
    factor = mad(z, series, thirds)
    factor_low = mad(z_low, series, fused(z, series, thirds - factor) + thirds_low)
    head = mad(s, 2, k * ln_2)
    head_low = mad(s, 2, mad(k, ln_2, -head))
    total = mad(cube, factor, head)
    low = mad(s_low + s_low, mad(z, z, z) + 1, mad(k, ln_2_low, head_low))
    low = mad(cube, factor_low, mad(cube_low, factor, low))
    return total, fused(cube, factor, head - total) + low


def power(x: Number, y: Number) -> Number:
    a, size, whole_from = abs(x), abs(y), 2.0**x.format.fraction
    log, log_low = _long_log(a)
    log = where(a.equals(0), -math.inf, where(a < math.inf, log, a))
    # Both 1^∞ and ∞^0 are one, though the product is NaN there. So is 1^NaN, but not (-1)^NaN.
    product = y * log
    result = exp_of_sum(product, mad(y, log_low, fused(y, log, -product)))
    result = where(y.equals(0), 1, where(a.equals(1), 1, result))

    shifter = where(size < whole_from, whole_from, 0)
    shifted = size + shifter
    is_whole = (shifted - shifter).equals(size)
    parity = where(size < 2 * whole_from, shifted, 0).bits << x.format.width - 1
    of_fraction = where(where(a < math.inf, x, 0) < 0, math.nan, result)
    return where(is_whole, result.flipped(parity & x.bits), of_fraction)


def cbrt(x: Number) -> Number:
    """The bits of a float are nearly its logarithm, so a third of them is nearly a cube root."""
    format, size, dropped = x.format, abs(x), int(x.by_width(10, 32))
    is_small = size < 1  # Scaled towards one, so that no step underflows or overflows.
    a = size * where(is_small, 2.0**72, 2.0**-72)
    leading = (a.bits >> dropped | format.bits_of(format.shifter)).as_float
    start = (4 / 3 * format.bias - 0.0662) * 2.0 ** (format.fraction - dropped)
    shifted = mad(leading, -1 / 3, round(start + 4 / 3 * format.shifter))
    guess = (shifted.bits << dropped).as_float  # Of the root's inverse, to 3.5%.
    error = mad(a * (guess * guess), -guess, 1)
    inverse = mad(guess * error, polynomial(error, x.row(fitted.CBRT)), guess)
    square = inverse * inverse
    root = a * square
    root = mad(fused(root * root, -root, a), square * (1 / 3), root)
    root = root * where(is_small, 2.0**-24, 2.0**24)
    return where(size < math.inf, root.flipped(x.sign), x)


def hypot(x: Number, y: Number) -> Number:
    """The two highest bits of the larger exponent choose a scale at which squares are in range."""
    a, b, format = abs(x), abs(y), x.format
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    unit = larger.bits & 3 << format.width - 3 | 1 << format.width - 4
    scale = (2 * format.bits_of(1) - unit).as_float
    larger, smaller = larger * scale, smaller * scale
    length = sqrt(mad(larger, larger, smaller * smaller)) * unit.as_float
    return where(a.equals(math.inf), a, where(b.equals(math.inf), b, length))
