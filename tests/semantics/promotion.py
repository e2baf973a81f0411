"""Result dtypes: Python scalars are weak, NumPy scalars are not, and stores cast."""

import numpy as np


def scale(a, factor):
    return a * factor


def literals_keep_single_precision(a):
    return a**3 + 0.5, a[1] * 2.0, a / 4, np.where(a > 2, a, 0.0)


def mix_signedness(unsigned, signed):
    return unsigned + signed, unsigned > signed, unsigned == signed


def unsigned_scalar_with_literal(x):
    y = x + 2
    if y > 2**62:
        y = y - 2**62
    return y


def compare_with_out_of_range_literal(a):
    return a < 1000, a == -1, a > -5


def reductions_widen(a, flags):
    return a.sum(), np.cumsum(a), a.mean(), a.max(), flags.sum()


def floats_from_integers(small, medium):
    return small / small, np.sqrt(medium), medium * np.float32(0.5), medium + 0.5


def store_truncates(a, b):
    a[:] = b * 1.5
    a[0] = -2.9


def add_in_place(a, b):
    a += b


CASES = [
    (scale, lambda: (np.arange(6, dtype=np.float32), 0.5)),
    (scale, lambda: (np.arange(6, dtype=np.float32), np.float64(0.5))),
    (scale, lambda: (np.array([1, 100, 200], dtype=np.uint8), 2)),
    (scale, lambda: (np.array([1, 100, 200], dtype=np.uint8), 300)),
    (scale, lambda: (np.array([1, 100, 200], dtype=np.uint8), np.array(300))),
    (literals_keep_single_precision, lambda: (np.arange(6, dtype=np.float32),)),
    (
        mix_signedness,
        lambda: (np.array([2**64 - 1, 2**62 + 1, 0], dtype=np.uint64), np.array([-1, 2**62, -3])),
    ),
    (unsigned_scalar_with_literal, lambda: (np.uint64(2**63 + 1),)),
    (compare_with_out_of_range_literal, lambda: (np.array([0, 232, 255], dtype=np.uint8),)),
    (
        reductions_widen,
        lambda: (np.full(200_000, 250, dtype=np.uint8), np.arange(200_000) % 3 == 0),
    ),
    (
        floats_from_integers,
        lambda: (np.array([3, -4], dtype=np.int8), np.array([4, 144], dtype=np.int16)),
    ),
    (store_truncates, lambda: (np.zeros(7, dtype=np.int32), np.arange(-3.0, 4.0))),
    (add_in_place, lambda: (np.full(4, 100, dtype=np.int8), np.array([1, 100, 300, -500]))),
    (add_in_place, lambda: (np.arange(4), np.full(4, 0.5))),
]
