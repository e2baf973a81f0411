"""Loop variables, early exits, branches, and variables whose type or shape changes."""

import numpy as np

N = 100_000


def values_after_loop(a, start, stop, step):
    i, last = -99, -1.0
    for i in range(start, stop, step):
        last = a[i] * 2.0
        a[i] = last
    return i, last


def body_reassigns_counter_and_bound(n):
    total = 0
    for i in range(n):
        n -= 1
        i += 2
        total += i
    return total, i, n


def clear_until(a, wanted):
    for i in range(a.shape[0]):
        if a[i] == wanted:
            break
        a[i] = 0.0
    else:
        return -1
    return i


def assignment_before_continue(a):
    seen = 0.0
    for i in range(a.shape[0]):
        if a[i] > 10.0:
            seen = -a[i]
            continue
        seen = a[i]
    return seen


def guard_protects_index(a):
    i = 0
    while i < a.shape[0] and a[i] >= 0.0:
        i += 1
    return i


def one_loop_in_each_branch(a, upward):
    total = 0.0
    if upward:
        for i in range(a.shape[0]):
            total += a[i]
    else:
        for i in range(a.shape[0]):
            total -= 2.0 * a[i]
    return total


def accumulator_starts_as_integer(a):
    total = 0
    for value in a:
        total += value / 4
    return total


def halve_until_single(a):
    while a.shape[0] > 1:
        half = a.shape[0] // 2
        a = a[:half] - 2.0 * a[half : 2 * half]
    return a


def view_becomes_fresh_array(a, steps):
    window = a[:4]
    for k in range(steps):
        window = window * 0.5 + a[k : k + 4]
    window[0] = 0
    return window


def assigned_on_one_path(a):
    if a[0] > 0.0:
        sign = 1.0
    return a * sign


def ramp(n):
    return np.arange(n) * 53 % 60_013 + 0.0


CASES = [
    (values_after_loop, lambda: (ramp(N), N - 1, 0, -7)),
    (values_after_loop, lambda: (ramp(N), 5, 5, 1)),
    (body_reassigns_counter_and_bound, lambda: (N,)),
    (clear_until, lambda: (ramp(N), 53.0 * 30_000 % 60_013)),
    (clear_until, lambda: (ramp(N), -1.0)),
    (assignment_before_continue, lambda: (ramp(N),)),
    (guard_protects_index, lambda: (ramp(1000),)),
    (one_loop_in_each_branch, lambda: (ramp(N), False)),
    (accumulator_starts_as_integer, lambda: (np.arange(11, dtype=np.float32),)),
    (halve_until_single, lambda: (ramp(N),)),
    (view_becomes_fresh_array, lambda: (np.arange(3, 13), 3)),
    (view_becomes_fresh_array, lambda: (np.arange(3, 13), 0)),
    (assigned_on_one_path, lambda: (ramp(5),)),
]
