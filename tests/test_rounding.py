"""A liberty with rounding changes the last bits and nothing else, also at the ends of the range."""

import functools
import operator
import shutil

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Map
from headrace.transforms import pipelines
from tests.support import duplicate, interpreted, sample
from tests.sve import emulator
from tests.transforms.support import nodes, sdfg_of

compiled = functools.cache(hr.jit)
REALS, COMPLEX = (np.float32, np.float64), (np.complex64, np.complex128)


def same(function, *args, using=None):
    """Compares results and arguments element by element, and so their zeros and infinities too."""
    outcomes = []
    for run in (using or compiled(function), function):
        own = duplicate(args, {})
        with np.errstate(all="ignore"):
            result = run(*own)
        outcomes.append([*(result if isinstance(result, tuple) else [result]), *own])
    for actual, expected in zip(*outcomes, strict=True):
        if expected is not None:
            is_single = np.asarray(expected).dtype in (np.float32, np.complex64)
            for part in (np.real, np.imag):
                np.testing.assert_allclose(
                    part(actual), part(expected), 1e-4 if is_single else 1e-9
                )


def treacherous_terms(dtype, count=1024):
    """Sequences whose sum depends on the order."""
    limits = np.finfo(dtype)
    huge, large = limits.max * 0.6, 4 / limits.eps
    patterns = [
        [huge, -huge],  # Only other orders overflow.
        [huge, huge, -huge, -huge, 0, 0, 0, 0],
        [huge, *[0] * 6, huge, -huge, *[0] * 6, -huge],  # Only the written order overflows.
        [large, 1, -large, 1],  # The ones are absorbed.
        [np.inf, 1, 2, 3],
        [-np.inf, huge, huge, huge],
        [np.nan, 1],
        [0.0, -0.0],
        [limits.smallest_subnormal, limits.tiny],
        [1.5, 0.25, -1],
    ]
    unit = 1j if np.dtype(dtype).kind == "c" else 1
    with np.errstate(all="ignore"):
        return [
            (np.resize(np.array(x, limits.dtype), count) * unit).astype(dtype) for x in patterns
        ]


# Sums in loops


def total(a):
    s = a[0] - a[0]
    for v in a:
        s += v
    return s


def deducted(a):
    s = a[:1].copy()
    for i in range(len(a)):
        if i != 5:
            s[0] -= a[i]
    return s


def two_terms_at_once(a):
    s = a[0]
    for i in range(0, len(a), 2):
        s = s + a[i] + a[i + 1]
    return s


def down_the_columns(a):
    rows, s = a.reshape(4, -1), a[0]
    for j in range(rows.shape[1]):
        for i in range(4):
            s += rows[i, j]
    return s


def of_each_row(a):
    out = np.zeros(2, a.dtype)
    for i in range(2):
        for j in range(len(a) - 2):
            out[i] += a[j + 2 * i]
    return out


def of_whole_rows(a):
    out = np.zeros(50, a.dtype)
    for i in range(len(a)):
        out += a[i] * np.linspace(0.9, 1, 50).astype(a.dtype)
    return out


def scattered(a):
    out = np.zeros(3, a.dtype)
    np.add.at(out, np.arange(len(a)) // 400, a)
    return out


def scattered_twice(a):
    out, places = np.zeros(3, a.dtype), np.arange(len(a) // 2) // 200
    np.add.at(out, places, a[::2])
    np.add.at(out, places, a[1::2])
    return out


def after_an_update(a):
    s = a[0]
    for i in range(len(a)):
        a[i] = -a[i]
        s += a[i]
    return s


def before_an_update(a):
    s = a[0]
    for i in range(len(a)):
        s += a[i]
        a[i] = 1
    return s


def beside_other_work(a):
    s, count, seen = a[0], 0, np.ones_like(a)
    for i in range(len(a)):
        s += a[i]
        count += 1
        seen[i] += seen[i]
    return s, count, seen


def folded(a):
    return functools.reduce(operator.add, a)


LOOPS = [
    *(total, deducted, two_terms_at_once, down_the_columns, of_each_row, of_whole_rows),
    *(scattered, scattered_twice, after_an_update, before_an_update, beside_other_work, folded),
]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [*((x, np.float64) for x in LOOPS), (scattered, np.float32)]
    + [(total, dtype) for dtype in (np.float32, *COMPLEX)],
)
def test_a_sum_in_a_loop_has_its_written_value(function, dtype):
    for terms in treacherous_terms(dtype):
        same(function, terms)


def test_the_interpreter_redoes_a_sum_too():
    for function in (total, scattered_twice, after_an_update):
        terms = treacherous_terms(np.float64)[3]
        same(function, terms, using=interpreted(function, pipelines.OPTIMIZE))


def test_an_array_that_threads_add_to_survives_the_redo():
    def deposit(out, places, weights):
        for i in range(len(places)):
            out[places[i]] += weights[i]

    for weights in treacherous_terms(np.float64, 40_002)[:4]:
        same(deposit, np.arange(3.0), np.arange(40_002) // 30_000, weights)


@pytest.mark.parametrize("function", [total, scattered, after_an_update, beside_other_work])
def test_a_guarded_sum_is_still_a_map(function):
    sums = nodes(sdfg_of(function, sample(1024)).optimize(), Map)
    assert any(getattr(x, "wcr", None) and x.target.type.is_inexact for y in sums for x in y.body)


def test_many_single_terms_keep_their_rounding_errors():
    same(total, np.full(100_000, 0.1, np.float32))


def test_a_statement_is_not_regrouped():
    def rounded(y, magic):
        for i in range(len(magic)):
            y[:] = (y + magic[i]) - magic[i]

    def rounded_by_a_constant(y, count):
        for _ in range(count):
            y[:] = (y + 6755399441055744.0) - 6755399441055744.0

    same(rounded, np.linspace(-10.4, 10.4, 100), np.full(50, 6755399441055744.0))
    same(rounded_by_a_constant, np.linspace(-10.4, 10.4, 100), 3)


def test_a_clock_in_an_array_is_exact():
    def clocks(t, dt, count):
        for _ in range(count):
            t[0] += dt[0]
        for _ in range(count):
            step = dt[1] / 2
            t[1] += step
        for _ in range(count):
            t[2:] += dt[2:]
        return t

    for count in (10, 1000):
        expected = clocks(np.zeros(20), np.full(20, 0.1), count)
        assert np.array_equal(compiled(clocks)(np.zeros(20), np.full(20, 0.1), count), expected)


def test_a_sum_of_squares_needs_no_test():
    def squares(a):
        s = 0.0
        for i in range(len(a)):
            step = a[i] / 2
            a[i] -= step
            s += step * step
        return s

    (loop,) = nodes(sdfg_of(squares, sample(100)).optimize(), Map)
    assert sum(bool(getattr(x, "wcr", None)) for x in loop.body) == 1
    same(squares, sample(100))


# Matrix products


def filled(dtype, exponents, shapes):
    """Arrays near these powers of the largest number. Their elements are positive."""
    largest = float(np.finfo(dtype).max)
    rng = np.random.default_rng(0)
    pairs = zip(exponents, shapes, strict=True)
    return [(rng.uniform(1, 2, shape) * largest**x).astype(dtype) for x, shape in pairs]


def treacherous_factors(dtype, shapes):
    """Lists of factors whose product depends on the grouping, and ordinary ones."""
    count = len(shapes)
    yield filled(dtype, [0] * count, shapes)
    for start in range(count):
        for pattern in ([-0.7, 0.7, 0.6], [0.7, -0.7, -0.7], [0.6, 0.6, -0.7], [-0.6, -0.6, 0.7]):
            yield filled(dtype, np.roll([*pattern, *[0] * count][:count], start), shapes)
        for special in (np.inf, np.nan, 0):
            factors = filled(dtype, [0] * count, shapes)
            factors[1].flat[::3] *= -0.25
            factors[start - 1].flat[:1] = 0
            factors[start].flat[-1] = special
            yield factors


def ending_in_a_vector(a, b, x):
    return a @ b @ x


def starting_from_a_vector(x, a, b):
    return x @ (a @ b).T


def chain_of_four(a, b, c, d):
    return a @ b @ c @ d


def long_chain(a, b, c, d, x):
    return a @ b @ (c @ d) @ x


def scaled_chain(s, a, b, x):
    return s[0] * (a @ b) @ x


def scaled_factor(s, a, b):
    scale = s[0]
    return (scale * a) @ b, a @ (b * scale)


def scaled_result(a, b, s):
    scale, inverse = s[0], 1 / s[0]
    return scale * (a @ b) + a, scale * (inverse * (b @ a))


def shared(s, p, q):
    scale = s[0]
    return scale * p @ q, p @ q @ p, p @ q @ p @ q @ p


def shared_in_stacks(p, q, r):
    return p @ q @ r, p @ (q @ r)


def accumulated(a, b, c):
    a[:, :20] += b @ b @ c


def plain_einsum(a, b, x):
    return np.einsum("ij,jk,k", a, b, x)


def optimized_einsum(a, b, c):
    return np.einsum("ij,jk,kl", a, b, c, optimize=True)


def einsum_with_a_path(a, b, x):
    return np.einsum("ij,jk,k", a, b, x, optimize=["einsum_path", (0, 1), (0, 1)])


def multi_dot(a, b, c, d):
    return np.linalg.multi_dot([a, b, c]), np.linalg.multi_dot([a, b, c, d])


def product_in_loops(s, a, b):
    scale, c = s[0], np.zeros_like(a)
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                c[i, j] += scale * (a[i, k] * b[k, j])
    return c


SQUARE, VECTOR, SCALE = (40, 40), (40,), (1,)
PRODUCTS = [
    (ending_in_a_vector, np.float32, [SQUARE, SQUARE, VECTOR]),
    (ending_in_a_vector, np.float64, [SQUARE, SQUARE, (40, 14)]),
    (starting_from_a_vector, np.float64, [VECTOR, SQUARE, SQUARE]),
    (chain_of_four, np.float32, [SQUARE, (40, 45), (45, 50), (50, 13)]),
    (long_chain, np.float64, [*[SQUARE] * 4, VECTOR]),
    (scaled_chain, np.float32, [SCALE, SQUARE, SQUARE, VECTOR]),
    (scaled_factor, np.float32, [SCALE, SQUARE, SQUARE]),
    (scaled_result, np.float64, [SQUARE, SQUARE, SCALE]),
    (shared, np.float64, [SCALE, SQUARE, SQUARE]),
    (shared_in_stacks, np.float32, [(2, 14, 14)] * 3),
    (accumulated, np.float64, [SQUARE, SQUARE, (40, 20)]),
    (plain_einsum, np.float32, [SQUARE, SQUARE, VECTOR]),
    (optimized_einsum, np.float64, [SQUARE] * 3),
    (einsum_with_a_path, np.float64, [SQUARE, SQUARE, VECTOR]),
    (multi_dot, np.float32, [SQUARE] * 4),
    (product_in_loops, np.float32, [SCALE, (17, 17), (17, 17)]),
]


@pytest.mark.parametrize(("function", "dtype", "shapes"), PRODUCTS)
def test_products_overflow_and_underflow_as_written(function, dtype, shapes):
    for factors in treacherous_factors(dtype, shapes):
        same(function, *factors)


@pytest.mark.parametrize("exponents", [(-0.7, 0.7, 0.6), (0.7, -0.7, -0.7), (0, 0, 0)])
def test_imaginary_parts_count_in_the_range_of_a_chain(exponents):
    a, b, x = (y + 0j for y in filled(np.float64, exponents, [SQUARE, SQUARE, VECTOR]))
    same(ending_in_a_vector, a * 1j, b * 1j, x * 1j)


def test_ordinary_numbers_take_the_cheaper_order():
    a, b, x = sample(40, 40), sample(40, 40, seed=1), sample(40)
    a[0, 0], b[1] = np.nan, 0
    run = interpreted(ending_in_a_vector, pipelines.OPTIMIZE)
    from_the_right = interpreted(lambda a, b, x: a @ (b @ x), pipelines.OPTIMIZE)
    np.testing.assert_array_equal(run(a, b, x), from_the_right(a, b, x))


def test_what_is_added_to_a_product_is_not_regrouped():
    def rounded(a, b, magic):
        return (a @ b + magic) - magic

    same(rounded, sample(20, 20), sample(20, 20, seed=1), 6755399441055744.0)


def test_a_product_in_loops_overflows_as_written():
    a, b = np.ones((2, 32, 32))
    for terms in treacherous_terms(np.float64, 32)[:3]:
        same(product_in_loops, np.ones(1), a * terms, b)


# Reductions and powers


def test_half_precision_rounds_at_each_step_of_a_slow_axis():
    def sums(a):
        return a.sum(0), a.sum((0, 2)), a.sum(), a[:, :1, 0].sum(0), a[:3].prod(0)

    a = np.ones((3000, 2, 3), np.float16)
    a[:3] = np.array([1000, 1000, 0.001])[:, None, None]
    same(sums, a)


# Other targets


def sums_and_chains(terms, a, b, x):
    return total(terms), scattered(terms), a @ b @ x


def treacherous_calls():
    terms = treacherous_terms(np.float64, 1000)
    shapes = [(14, 14), (14, 14), (14,)]
    chains = [filled(np.float64, x, shapes) for x in ((-0.7, 0.7, 0.6), (0.7, -0.7, -0.7), [0] * 3)]
    return [(terms[k], *factors) for k, factors in zip((0, 3, -1), chains, strict=True)]


@pytest.mark.skipif(not shutil.which("c++"), reason="the simulations need a C++ compiler")
@pytest.mark.parametrize("target", ["cuda-sim", "hls"])
def test_a_device_makes_the_same_tests(target):
    on_device = hr.jit(sums_and_chains, target=target)
    for args in treacherous_calls():
        same(sums_and_chains, *args, using=on_device)


@emulator.needs_emulator
def test_sve_makes_the_same_tests():
    first, *others = treacherous_calls()
    emulated = emulator.agree(
        sums_and_chains, *first, lengths=[256], libraries={"MatMul": "portable"}
    )
    for args in others:
        same(sums_and_chains, *args, using=functools.partial(emulated, 256))


def test_map_that_clears_its_own_sums_is_not_taken_for_one_sum():
    """Its iterations do not meet, which only the user knows."""

    @hr.program
    def row_sums(a, places):
        out = np.ones(len(a))
        for i in hr.map[0 : len(a)]:
            k = places[i] % len(a)
            out[k] = 0
            for j in range(a.shape[1]):
                out[k] = out[k] + a[i, j]
        return out

    a = np.abs(sample(40, 300))
    np.testing.assert_allclose(row_sums(a, np.arange(40)), a.sum(axis=1), rtol=1e-13)
