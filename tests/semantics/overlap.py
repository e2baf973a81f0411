"""One statement reads and writes the same memory: the right side is read in full first."""

import numpy as np

N = 200_003


def shift_right_in_place(a):
    a[1:] = a[:-1]


def add_left_neighbour(a):
    a[1:] += a[:-1]


def add_own_transpose(a):
    a += a.T


def reverse_in_place(a):
    a[:] = a[::-1]


def smooth_interior(a):
    a[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])


def move_within_row(a, row, source, target, count):
    a[row, target : target + count] = a[row, source : source + count]


def subtract_first_row(a):
    a -= a[0]


def permute_in_place(a, order):
    a[:] = a[order]


def exchange_rows_by_index(a, rows):
    a[rows] = a[rows[::-1]]


def product_into_operand(a, b):
    a[:] = a @ b


def difference_into_operand(a):
    np.subtract(a[1:], a[:-1], out=a[1:])


def ramp(n):
    return np.arange(n) * 37 % 101 + 1.0


def grid(rows, columns):
    return ramp(rows * columns).reshape(rows, columns)


CASES = [
    (shift_right_in_place, lambda: (ramp(N),)),
    (add_left_neighbour, lambda: (ramp(N),)),
    (add_own_transpose, lambda: (grid(401, 401),)),
    (reverse_in_place, lambda: (ramp(N),)),
    (smooth_interior, lambda: (grid(403, 397),)),
    (move_within_row, lambda: (grid(3, N), 1, 100_000, 5, 50_000)),
    (move_within_row, lambda: (grid(3, N), 1, 4, 7, 150_000)),
    (subtract_first_row, lambda: (grid(500, 301),)),
    (permute_in_place, lambda: (ramp(N), np.arange(N) * 7 % N)),
    (exchange_rows_by_index, lambda: (grid(6, 5), np.array([1, 4]))),
    (product_into_operand, lambda: (grid(90, 70), grid(70, 70))),
    (difference_into_operand, lambda: (ramp(N),)),
]
