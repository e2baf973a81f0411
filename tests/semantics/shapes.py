"""Shapes known only at run time: size-1 broadcasting, zero-size and 0-d arrays."""

import numpy as np


def combine(a, b):
    return a * 2.0 + b


def total_of_product(weights, a):
    return np.sum(weights * a)


def outer_per_row(a, b):
    out = np.zeros((a.shape[0], a.shape[1], b.shape[1]))
    for i in range(a.shape[0]):
        out[i] = a[i][:, np.newaxis] * b
    return out


def assign_with_leading_ones(a, b):
    a[:] = b


def identities_of_reductions(a):
    return a.sum(), a.prod(), a.any(), a.all(), a.sum(axis=0), a.sum(axis=1), a.T @ a


def largest_in_each_column(a):
    return a.max(axis=0)


def update_zero_dimensional(a):
    copied = a[()]
    a += 2.0
    return copied, a * 3.0, a.shape


def pad_with_zeros(a, margin):
    rows, columns = a.shape
    out = np.zeros((rows + 2 * margin, columns + 2 * margin), dtype=a.dtype)
    out[margin : margin + rows, margin : margin + columns] = a
    return out


def filled(*shape):
    return (np.arange(np.prod(shape, dtype=int)) * 13 % 59 + 1.0).reshape(shape)


CASES = [
    (combine, lambda: (filled(400, 300), filled(400, 300))),
    (combine, lambda: (filled(400, 300), filled(1, 300))),
    (combine, lambda: (filled(400, 1), filled(1, 300))),
    (combine, lambda: (filled(1, 3), filled(0, 1))),
    (combine, lambda: (np.array(1.5), filled(2, 1, 3))),
    (total_of_product, lambda: (filled(400, 1), filled(400, 300))),
    (outer_per_row, lambda: (filled(500, 20), filled(1, 30))),
    (assign_with_leading_ones, lambda: (np.zeros((4, 3)), filled(1, 1, 3))),
    (identities_of_reductions, lambda: (np.zeros((0, 3)),)),
    (largest_in_each_column, lambda: (np.zeros((3, 0)),)),
    (largest_in_each_column, lambda: (np.zeros((0, 3)),)),
    (update_zero_dimensional, lambda: (np.array(4.0),)),
    (pad_with_zeros, lambda: (filled(5, 7), 2)),
]
