"""Exceptions have the right type, also from long loops and from results nobody uses."""

import numpy as np

N = 100_000


def element(a, i, j):
    return a[i, j]


def loop_runs_one_too_far(a):
    out = np.zeros(a.shape[0])
    for i in range(a.shape[0]):
        out[i] = a[i + 1] - a[i]
    return out


def scatter_ones(index, n):
    out = np.zeros(n)
    out[index] = 1.0
    return out


def unused_result_still_raises(a, b):
    a + b
    return 0


def rows_of_wrong_length(row, n):
    out = np.zeros((n, 3))
    for i in range(n):
        out[i, :] = row
    return out


def in_place_cannot_grow(a, b):
    a += b


def truth_of_array(a):
    if a > 0:
        return 1
    return 0


def allocate(n):
    return np.zeros(n)


def checked_total(a):
    total = 0.0
    for i in range(a.shape[0]):
        assert a[i] < 1e6, "value too large"
        if a[i] < 0.0:
            raise ValueError("negative value")
        total += a[i]
    return total


def ones_except(positions, values):
    a = np.ones(N)
    a[list(positions)] = values
    return a


CASES = [
    (element, lambda: (np.ones((4, 3)), 0, 3)),
    (element, lambda: (np.ones((4, 3)), -5, 0)),
    (loop_runs_one_too_far, lambda: (np.ones(N),)),
    (scatter_ones, lambda: (np.where(np.arange(N) == 77_777, 2**40, 3), 10)),
    (unused_result_still_raises, lambda: (np.ones(6), np.ones(3))),
    (rows_of_wrong_length, lambda: (np.ones(2), N)),
    (rows_of_wrong_length, lambda: (np.ones(2), 0)),
    (in_place_cannot_grow, lambda: (np.ones((1, 3)), np.ones((4, 3)))),
    (truth_of_array, lambda: (np.ones(2),)),
    (allocate, lambda: (-1,)),
    # The exception of the earliest iteration wins, and the next call is unaffected.
    (checked_total, lambda: (ones_except((49_000, 51_000), (2e6, -1.0)),)),
    (checked_total, lambda: (ones_except((49_000, 51_000), (-1.0, 2e6)),)),
    (checked_total, lambda: (np.ones(N),)),
]
