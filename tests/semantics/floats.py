"""NaN, infinities, signed zeros, rounding rules, accuracy of long sums, complex numbers."""

import math

import numpy as np


def extremes(a):
    return a.max(), a.min(), np.argmax(a), np.argmin(a)


def elementwise_extremes(a, b):
    return np.maximum(a, b), np.minimum(a, b), np.fmax(a, b), np.clip(a, -1.0, 1.0)


def builtin_extremes_depend_on_order(x, y):
    return max(x, y), max(y, x), min(x, y), min(y, x)


def identities_that_do_not_hold(a):
    return a - a, a * 0.0, a == a, np.where(a < 1.0, 1, 0) + np.where(a >= 1.0, 1, 0)


def signs_of_zeros(a):
    return 1.0 / (a + 0.0), 1.0 / (0.0 - a), 1.0 / -a, 1.0 / np.abs(a), np.signbit(a * -1.0)


def sort_with_nan(a):
    return np.sort(a), np.argsort(a, kind="stable")


def long_single_precision_sum(a):
    return a.sum(), a.mean()


def variance_far_from_zero(a):
    return a.var()


def halves_round_to_even(a):
    return np.round(a), np.rint(a), a.astype(np.int64), round(a[0]), round(float(a[4]))


def floored_division(a, b):
    return a // b, a % b, np.fmod(a, b)


def small_term_is_absorbed(a, huge):
    return (a + huge) - huge


def roots(x):
    return np.sqrt(x), math.sqrt(x)


def complex_arithmetic(z, w):
    return z / w, np.abs(w) / w.real, z.conj() * 2j, (z + 1j).imag


def complex_branch_cut(z):
    return np.sqrt(z), np.angle(z)


def with_two_nans(n):
    a = np.arange(n) % 1000 + 0.0
    a[[n // 3, n - 5]] = np.nan
    return a


def specials():
    return np.array([np.nan, np.inf, -np.inf, 2.0, -3.0, np.nan])


CASES = [
    (extremes, lambda: (with_two_nans(500_000),)),
    (extremes, lambda: (np.full(500_000, -np.inf),)),
    (elementwise_extremes, lambda: (specials(), np.roll(specials(), 1))),
    (builtin_extremes_depend_on_order, lambda: (math.nan, 1.0)),
    (identities_that_do_not_hold, lambda: (specials(),)),
    (signs_of_zeros, lambda: (np.array([0.0, -0.0]),)),
    (sort_with_nan, lambda: (specials(),)),
    (long_single_precision_sum, lambda: (np.full(10_000_000, 0.1, dtype=np.float32),)),
    (variance_far_from_zero, lambda: (1e9 + np.arange(200_000) % 2,)),
    (halves_round_to_even, lambda: (np.array([-2.5, -1.5, 0.5, 1.5, 2.5, 3.5]),)),
    (
        floored_division,
        lambda: (np.array([5.5, -5.5, 5.5, -5.5, 1.0]), np.array([2.0, 2.0, -2.0, np.inf, 0.0])),
    ),
    (small_term_is_absorbed, lambda: (np.arange(1.0, 9.0), 1e30)),
    (roots, lambda: (-4.0,)),
    (
        complex_arithmetic,
        lambda: (np.array([1 + 2j, 5e200 - 1e200j]), np.array([3 - 4j, 3e200 + 4e200j])),
    ),
    (complex_branch_cut, lambda: (np.array([complex(-4.0, 0.0), complex(-4.0, -0.0)]),)),
]
