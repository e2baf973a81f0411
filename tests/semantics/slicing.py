"""Negative, clamped, empty and reversed slices; negative, array and mask indices."""

import numpy as np


def window(a, start, stop, step):
    return a[start:stop:step] * 2.0


def fill_ends(a, k):
    a[:k] = -1.0
    a[-k:] += 100.0  # with k == 0 this is the whole array


def drop_rows(a, k):
    a = a[k:, :]
    return a.shape, a + 1.0


def slice_of_slice(a):
    return a[::-1][2:-3:2][::-2] + 0.5


def read_from_the_end(a):
    out = np.zeros_like(a)
    for i in range(a.shape[0]):
        out[i] = a[-i] - a[i - 1]
    return out


def gather(a, index):
    return a[index]


def separated_index_arrays(a, i, j):
    return a[i, :, j], a[:, i, j], a[0, :, j]


def new_axes(a):
    return a[..., None, 1] - a[None, -1, None, :, 0]


def replace_selected(a, values):
    a[a < 0] = values[: np.count_nonzero(a < 0)]
    return a[a > 40]


def narrow_if_asked(a, narrow):
    part = a[0]
    if narrow:
        part = part[: part.shape[0] // 2]
    return part.sum()


def steps_that_may_overflow(a, b):
    for step in range(len(b) - 1):
        b[step] += 1
    with np.errstate(divide="raise"):
        return a[:, :: step + 1] % a[:, :: -step - 1]


def ramp(n):
    return np.arange(n) * 31 % 103 - 50.0


CASES = [
    (window, lambda: (ramp(11), -100, 100, 3)),
    (window, lambda: (ramp(11), 7, 3, 1)),
    (window, lambda: (ramp(11), 100, -100, -4)),
    (window, lambda: (ramp(11), 8, -1, -1)),
    (fill_ends, lambda: (ramp(150_000), 0)),
    (drop_rows, lambda: (ramp(20).reshape(4, 5), 9)),
    (slice_of_slice, lambda: (ramp(200_002),)),
    (read_from_the_end, lambda: (ramp(100_000),)),
    (gather, lambda: (ramp(300), np.array([[-1, 0], [-128, 127]], dtype=np.int8))),
    (
        separated_index_arrays,
        lambda: (ramp(60).reshape(3, 4, 5), np.array([2, 0]), np.array([-1, 3])),
    ),
    (new_axes, lambda: (ramp(24).reshape(3, 4, 2),)),
    (replace_selected, lambda: (ramp(200_000), np.arange(200_000.0))),
    (steps_that_may_overflow, lambda: (np.arange(1, 25).reshape(3, 8), np.zeros(3))),
    (narrow_if_asked, lambda: (ramp(240_000).reshape(2, 300, 400), True)),
]
