"""Arithmetic whose type, range or order an optimizer could get wrong."""

import sys

import numpy as np

from tests.language import call
from tests.support import sample


@call(sample(5000, dtype=np.float32))
def double_sums_of_single_data(a):
    total = 0.0
    for x in a:
        total += float(x)
    return total, a.sum(dtype=np.float64), a.astype(float).sum()


@call(sys.maxsize)
def endless_range(n):
    for i in range(0, n, 2):
        if i > 5:
            break
    return i


@call(np.array([2**63 - 1]), np.arange(250, dtype=np.uint8))
def numpy_integers_wrap(large, small):
    x, count = large[0], 0
    for y in small:
        if y + 100 > y:
            count += 1
    return x + 1 > x, x * 2 // 2, max(x + 1, x), large * 3 % 3, count


@call(sample(5), np.array([1, 10**12, 0, 3]))
def tests_protect_what_follows(a, places):
    total = 0.0
    for place in places:
        k = int(place)
        total += a[k] if k < len(a) else 0.0
        total += 7 // k if k else 0
        if k < 100:
            total += k**3
    return total


@call(np.array([-np.inf, -0.0, 4.0, -1.0], np.float32))
def root_of_a_numpy_scalar(a):
    return [(x**0.5, np.signbit(x**0.5 if x >= 0 else x)) for x in a], a**0.5
