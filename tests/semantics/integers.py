"""Integer and boolean arithmetic: wraparound, division signs, zero divisors, shifts."""

import numpy as np

INT64_MIN = -(2**63)


def quotient_and_remainder(a, b):
    return a // b, a % b


def midpoint_wraps(a, b):
    return (a + b) // 2, a - b > 0


def successor_is_larger(a):
    return a + 1 > a, np.abs(a), -a


def rolling_hash(a):
    h = np.int32(17)
    for i in range(a.shape[0]):
        h = h * 31 + a[i]
    return h


def shifts(a, count):
    return a << count, a >> count


def power(base, exponent):
    return base**exponent


def boolean_arithmetic(p, q):
    return p + q, p * q, ~p, p ^ q, p + 1, p.astype(np.int8) - q


def python_booleans_are_integers(x, y):
    return (x > 0) + (y > 0), -(x > 0), x and y, x or y, not x


def products_need_64_bits(n):
    total = 0
    for i in range(n):
        total += i * i
    return total


CASES = [
    (
        quotient_and_remainder,
        lambda: (np.array([7, -7, 7, -7, -8, 0]), np.array([2, 2, -2, -2, -4, -3])),
    ),
    (quotient_and_remainder, lambda: (np.array([5, -5, 0, INT64_MIN]), np.array([0, 0, 0, -1]))),
    (quotient_and_remainder, lambda: (-7, 2)),
    (quotient_and_remainder, lambda: (7, 0)),
    (quotient_and_remainder, lambda: (np.int64(7), 0)),
    (
        midpoint_wraps,
        lambda: (np.array([200, 3, 255], dtype=np.uint8), np.array([100, 9, 1], dtype=np.uint8)),
    ),
    (successor_is_larger, lambda: (np.array([2**31 - 1, -(2**31), 5], dtype=np.int32),)),
    (rolling_hash, lambda: (np.arange(1000, dtype=np.int32),)),
    (shifts, lambda: (np.array([1, -8, 5, -5, 3]), np.array([63, 1, 64, 70, 0]))),
    (power, lambda: (np.array([3, -2, 0, 7]), np.array([39, 63, 0, 30]))),
    (power, lambda: (np.array([2, 3]), np.array([1, -1]))),
    (power, lambda: (2, -2)),
    (
        boolean_arithmetic,
        lambda: (np.array([True, True, False, False]), np.array([True, False, True, False])),
    ),
    (python_booleans_are_integers, lambda: (3, 5)),
    (products_need_64_bits, lambda: (500_000,)),
]
