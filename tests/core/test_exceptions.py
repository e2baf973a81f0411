"""What a call that raises leaves in the caller's arrays."""

import math

import numpy as np
import pytest

import headrace as hr
from tests import machines
from tests.support import duplicate, sample

N = 40


def spoilt(array, place, value):
    array = array.copy()
    array[place] = value
    return array


X, GRID, ORDER = np.abs(sample(N)) + 1, np.abs(sample(12, N)) + 1, np.arange(N)[::-1].copy()
NEGATIVE, OUTSIDE = spoilt(X, 17, -1), spoilt(ORDER, 17, 10 * N)
STARTS = np.arange(0, N + 1, 4)


def gather(a, b, i):
    a[:] = b[i]


def scatter(a, b, i):
    a[i] = b


def put(a, b, i):
    np.put(a, i, b)


def add_at(a, b, i):
    np.add.at(a, i, b)


def update_then_gather(a, b, i):
    a += i
    return b[i] + a


def product_after_gather(a, b, i):
    picked = b[i]
    a[:16].reshape(4, 4)[:] = GRID[:4] @ np.outer(picked, b[:4])


def gather_between_updates(a, b, i):
    a *= b
    picked = X[i]
    a += b
    return picked


def dead_store(a, b, i):
    a[0] = 1.0
    a[0] = b[i[17]]


def gather_in_a_loop(a, b, i):
    for k in range(len(a)):
        a[k] += b[i[k]]


def histogram(a, b, i):
    for k in range(len(b)):
        a[i[k]] += 1.0


def invariant_check(a, b, i):
    for k in range(len(a)):
        a[k] = a[k] * 2
        a[k] += b[i[17]]


def sparse_product(a, b, i):
    for row in range(len(STARTS) - 1):
        a[row] = 0
        for k in range(STARTS[row], STARTS[row + 1]):
            a[row] += b[i[k]]


def time_steps(a, b, i):
    for t in range(len(i)):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a[1:-1] = 0.5 * (b[2:] + b[:-2])
        a[5] += X[i[t]]


def driven_steps(a):
    drive = a[17]
    for _ in range(9):
        a[1:-1] = 0.5 * (a[2:] + a[:-2])
        drive += 0.3
        a[0] = math.sqrt(abs(drive + 0.05) - 0.1)
        a[-1] = a[-2]


def gather_in_each_row(grid, b, i):
    for row in range(len(grid)):
        grid[row] += b[np.roll(i, 1)[:1] + (row == 7) * 1000]


def roots(a):
    for k in range(len(a)):
        if a[k] < 0:
            raise ValueError("negative")
        a[k] = np.sqrt(a[k])


def check_follows_the_write(a):
    for k in range(len(a)):
        a[k] -= 0.5
        a[k] = math.log(a[k] + 0.25)


def two_checks(a):
    for k in range(len(a)):
        if k % 3:
            assert a[k] < 50
            a[k] += 1
        a[k] = math.sqrt(a[k] - (k % 3 > 0))


def costly_check(a):
    for k in range(len(a)):
        x = a[k]
        for _ in range(5):
            x = x + np.sin(x) * 1e-3
        a[k] = 0
        a[k] = math.sqrt(x)


def nest(grid):
    for i in range(grid.shape[0]):
        grid[i, 0] += 1
        for j in range(grid.shape[1]):
            grid[i, j] = math.sqrt(grid[i, j])
        grid[i, 1] += 1


def scalar_arguments(a, last, best):
    for k in range(len(a)):
        last[()] = k
        best[()] = max(best[()], math.sqrt(a[k]))


CASES = [
    *(
        (f, (X, X + 1, ORDER), (X, X + 1, OUTSIDE))
        for f in (
            *(gather, scatter, put, add_at, update_then_gather, gather_between_updates, dead_store),
            product_after_gather,
            *(gather_in_a_loop, histogram, invariant_check, sparse_product, time_steps),
        )
    ),
    (gather_in_each_row, (GRID[:7], X, ORDER), (GRID, X, ORDER)),
    *(
        (f, (X,), (NEGATIVE,))
        for f in (roots, check_follows_the_write, two_checks, costly_check, driven_steps)
    ),
    (nest, (GRID,), (spoilt(GRID, (5, 9), -1),)),
    (scalar_arguments, *((x, np.zeros(()), np.zeros(())) for x in (X, NEGATIVE))),
]


def outcome(function, args):
    args = duplicate(args, {})
    try:
        function(*args)
    except (IndexError, ValueError) as error:
        return type(error), args
    return None, args


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda-sim", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("function", "good", "bad"), CASES, ids=[x[0].__name__ for x in CASES])
def test_arguments_are_left_as_python_leaves_them(function, good, bad, target):
    compiled = hr.jit(function, target=target)
    with machines.shrunk():
        for args in (good, bad):
            (error, expected), (raised, actual) = outcome(function, args), outcome(compiled, args)
            assert (error is None) == (args is good)
            assert raised is error
            for pair in zip(actual, expected, strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-13)


def test_pure_output_holds_only_values_that_iterations_give():
    def logarithms(a, out):
        for k in range(len(a)):
            out[k] = math.log(a[k])

    a, out = spoilt(np.full(100_000, 2.0), [70_000, 70_009], -1), np.zeros(100_000)
    with pytest.raises(ValueError, match="domain"):
        hr.jit(logarithms)(a, out)
    np.testing.assert_allclose(out[:70_000], math.log(2))
    assert out[70_000] == out[70_009] == 0


@pytest.mark.parametrize("function", [roots, costly_check, nest])
def test_guarded_loop_keeps_its_threads(function):
    a = np.ones((1000, 1000) if function is nest else 10**6)
    assert "hr_run_parts" in hr.jit(function).source(a)


def test_time_loop_that_may_raise_keeps_its_tiles():
    assert "tiled in time" in hr.jit(driven_steps).explain(np.ones(10**6)).replace("not tiled", "")
