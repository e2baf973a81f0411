"""The CPU's lowering, run by the interpreter for any number of threads, and the C that it gives."""

import re

import numpy as np
import pytest

import headrace as hr
from tests.core.schedules import lowered
from tests.machines import thresholds_with
from tests.support import agree, sample


def in_place_stencil(u):
    for _ in range(2):
        u[1:-1, 1:] = u[2:, 1:] - u[:-2, :-1] + u[1:-1, 1:]


def wide_lopsided_stencil(u):
    u[3:-1] = u[:-4] * u[4:]


def coupled_fields(u):
    h = np.zeros((u.shape[0] - 1, u.shape[1]))
    for _ in range(2):
        h += u[1:] - u[:-1]
        flux = np.tanh(h)
        u[1:-1] += flux[1:] - flux[:-1]
    return h


def few_long_rows(u):
    u.T[:] *= 2
    return np.ascontiguousarray(u.T) + 1


def reductions(u):
    return u.sum(), u.sum(axis=0), u.max(), (u * u).sum(axis=1), (u > 0).any()


def scatter(u):
    counts = np.zeros(3)
    for i in range(u.shape[0]):
        for j in range(u.shape[1]):
            counts[int(abs(u[i, j]) * 9) % 3] += u[i, j]
    return counts


@pytest.mark.parametrize("count", [1, 2, 3, 8])
@pytest.mark.parametrize(
    "function",
    [in_place_stencil, wide_lopsided_stencil, coupled_fields, few_long_rows, reductions, scatter],
)
def test_parts_and_wavefronts_keep_the_result(function, count):
    for rows in (5, 47):
        with thresholds_with(work_per_part=1):
            agree(function, sample(rows, 3), using=lowered(function, count))


def test_an_in_place_stencil_keeps_only_a_few_rows():
    source = hr.jit(in_place_stencil).source(sample(20, 30))
    (allocation,) = (line for line in source.splitlines() if "hr_allocate" in line)
    assert "bands" in allocation and "u_n0" not in allocation


def test_inner_loops_are_vector_loops_with_the_users_names():
    def decay(signal, rate):
        return signal * np.exp(-rate * signal)

    source = hr.jit(decay).source(sample(9), 0.5)
    assert "#pragma omp simd" in source and "restrict signal" in source
    assert "hr_inline_exp_float64(" in source


def test_an_array_that_a_loop_replaces_is_released_before_the_loop():
    def powers(a, steps):
        x = np.ones(len(a))
        for _ in range(steps):
            x = a @ x
        return x

    body = hr.jit(powers).source(sample(20, 20), 3).partition("hr_powers")[2]
    owner = re.search(r"x = hr_allocate\(&pool, (&owners\[\d+\])", body)[1]
    assert body.index(f"hr_release(&pool, {owner})") < body.index("for (int64_t step")


def test_the_same_input_gives_the_same_c():
    assert len({hr.jit(coupled_fields).source(sample(20, 30)) for _ in range(3)}) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_are_as_accurate_as_pairwise_ones(dtype):
    def total(a):
        return a.sum()

    agree(total, np.full(5_000_000, 0.1, dtype), tolerance=64 * np.finfo(dtype).eps)


def test_elementwise_arithmetic_rounds_exactly_as_numpys():
    def step(n):
        x = -1 + np.arange(n) * 0.1
        return x, np.sign(x), x * x - 0.3 * x + x / 7

    agree(step, 21, tolerance=0)


def test_a_conditional_count_is_a_vector_reduction():
    def positives(a):
        count = 0
        for x in a:
            if x > 0:
                count += 1
        return count

    assert "omp simd reduction(+" in hr.jit(positives).source(sample(9))
    agree(positives, sample(100_000))


def unsigned(a):
    return (
        a.astype(np.uint8),
        a.astype(np.uint32),
        a.astype(np.uint64),
        np.uint64(a[0] ** 2 * 2**59),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_negative_float_wraps_into_every_unsigned_type(dtype):
    """C leaves it open. NumPy wraps on x86, with no warning, where AVX-512 alone would saturate."""
    a = np.linspace(-5, 5, 41, dtype=dtype)
    *converted, large = hr.jit(unsigned)(a)
    assert all((x == a.astype(np.int64).astype(x.dtype)).all() for x in converted)
    assert large == 25 * 2**59
