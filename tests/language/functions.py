"""Calls, inner functions and closures."""

import functools

import numpy as np

from tests.language import call
from tests.support import sample

A = sample(6)


def weighted(first, /, *others, scale=1, **named):
    total = first * scale
    for other in (*others, *named.values()):
        total = total + other
    return total


@call(A, 2, A * 2)
def variable_arguments(*args):
    options = {"scale": 3, "offset": args[1]}
    return weighted(*args), weighted(args[0], *args[1:], 1.5, **options), len(args)


@call(A, 0.1, 4)
def inner_functions(y, h, steps):
    def slope(t, y):
        return -y * t * h

    def advance(f, t, y, weight=h / 2):
        return y + weight * (f(t, y) + f(t + h, y + h * f(t, y)))

    for step in range(steps):
        y = advance(slope, step * h, y)
    return y, advance(lambda t, y: np.sin(y) + t, 0, y)


@call(A, 1)
def closures_see_later_values(a, k):
    def scaled():
        return a * k

    early = scaled()
    k += 1
    late = [lambda: i for i in range(3)]  # noqa: B023
    bound = [lambda i=i: i for i in range(3)]
    return early, scaled(), [f() for f in late], [f() for f in bound]


@call(A)
def nonlocal_in_a_loop(a):
    count, largest = 0, a[:0]

    def visit(part):
        nonlocal count, largest
        if part[-1] > 0:
            count += 1
            largest = part

    for i in range(len(a)):
        visit(a[: i + 1])
    return count, largest


def multiplier(factor):
    return lambda x: x * factor


@call(A, 3)
def functions_are_values(a, n):
    scaled = multiplier(n)
    chosen = np.sin if a[0] > 0 else scaled
    for function in (np.abs, multiplier(2), functools.partial(weighted, scale=n)):
        a = function(a)
    return chosen(a)


def find(a, limit):
    for i in range(len(a)):
        if a[i] > limit:
            return i, a[i:]
    return None


@call(A, 0.0)
@call(A, 9.0)
def helper_returns_from_a_loop(a, limit):
    if (found := find(a, limit)) is None:
        return -1
    place, rest = found
    rest += place
    return rest


def bumped(a):
    a += 1
    return a[0]


@call(A)
def operands_are_computed_in_order(a):
    a[1] += bumped(a)
    return a * 2 + bumped(a), a[0] + bumped(a), a + bumped(a), (a > 4, bumped(a))


@call(A, 3)
def helper_writes_inside_a_sum(a, n):
    def count():
        a[:] += 1
        return 1

    return a * 2 * sum(count() for _ in range(n))


def record(log, value):
    log.append(value)


@call(sample(20))
def helper_appends_to_a_list(a):
    log = []
    for x in a:
        record(log, x * 2)
    return log
