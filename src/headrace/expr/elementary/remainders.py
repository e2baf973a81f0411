"""Remainders and floored quotients of usual floats. They are exact, as the C library's are."""

from headrace.expr.elementary.steps import Number, fused, where

# Operands are usual if the quotient and the divisor are both below these in size.
HUGE_QUOTIENT = {32: 2.0**21, 64: 2.0**50}
HUGE_DIVISOR = {32: 2.0**100, 64: 2.0**960}


def _nearest(x: Number) -> Number:
    return (x + x.format.shifter) - x.format.shifter


def fmod(x: Number, y: Number) -> Number:
    a, b = abs(x), abs(y)
    rest = fused(_nearest(a / b), -b, a)
    return abs(where(rest < 0, rest + b, rest)).flipped(x.sign)


def _has_other_sign(rest: Number, y: Number) -> Number:
    return rest.flipped(y.sign) < 0


def remainder(x: Number, y: Number) -> Number:
    rest = fmod(x, y)
    return abs(where(_has_other_sign(rest, y), rest + y, rest)).flipped(y.sign)


def floor_divide(x: Number, y: Number) -> Number:
    rest = fmod(x, y)
    whole = _nearest((x - rest) / y)
    return abs(where(_has_other_sign(rest, y), whole - 1, whole)).flipped(x.sign ^ y.sign)
