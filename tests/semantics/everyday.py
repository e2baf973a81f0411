"""Ordinary NumPy idioms that array compilers often turn away."""

import numpy as np


def statistics_along_axes(a):
    return (
        a.mean(axis=0),
        a.max(axis=-1, keepdims=True),
        a.sum(axis=(0, 2)),
        np.argmin(a, axis=1),
        np.linalg.norm(a, axis=2),
    )


def contractions(a, b):
    return np.einsum("bij,bjk->bik", a, b), np.einsum("bii->b", a @ b)


def array_from_scalars(p, q):
    normal = np.array([p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], 1])
    q.fill(normal[0] + 1)
    return normal


def set_and_find_by_index_pairs(a, rows, columns):
    a[rows, columns] = -1.0
    return np.nonzero(a < 0)


def index_from_either_end(a, backward):
    n = len(a)
    for k in range(n):
        position = n - 1 - k if backward else k
        a[position] = k


def one_name_for_several_things(a):
    x = a.shape[0]
    x = a / x
    x = x.sum(axis=0)
    x = x[0] > 0
    return x


def block(*shape):
    return (np.arange(np.prod(shape)) * 17 % 61 + 1.0).reshape(shape)


CASES = [
    (statistics_along_axes, lambda: (block(4, 5, 6),)),
    (contractions, lambda: (block(3, 4, 5), block(3, 5, 4))),
    (array_from_scalars, lambda: (block(3), block(3) + 2.0)),
    (set_and_find_by_index_pairs, lambda: (block(4, 5), np.array([3, 0]), np.array([1, 4]))),
    (index_from_either_end, lambda: (np.zeros(100_000), True)),
    (one_name_for_several_things, lambda: (block(4, 3),)),
]
