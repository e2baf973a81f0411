"""Each way to spell a loop reaches the policy that makes it fast, and keeps Python's answer."""

import math

import numpy as np
import pytest

import headrace as hr
from tests.core.schedules import applied, lowered
from tests.machines import shrunk
from tests.support import agree, duplicate, outcome_of, sample

SPELLINGS = []


def reaches(*policies):
    def register(function):
        SPELLINGS.append(pytest.param(function, set(policies), id=function.__name__))
        return function

    return register


@reaches("Extremes", "LoopToMap")
def greatest(a, out):
    m = -np.inf
    for x in a:
        if x > m:
            m = x
    return m


@reaches("Extremes", "LoopToMap")
def last_of_the_least(a, out):
    best, place = np.inf, -1
    for i, x in enumerate(a):
        if abs(x) <= best:
            best, place = abs(x), i
    return best, place


@reaches("Extremes", "RangeChecks")
def position_alone(a, out):
    k = 0
    for i in range(1, len(a)):
        if a[i] > a[k]:
            k = i
    return k


@reaches("Extremes", "ProducerInlining")
def position_by_numpy(a, out):
    return np.argmax(a * a) if len(a) else np.int64(0)


@reaches("LoopToMap")
def last_match(a, out):
    found = -1
    for i in range(len(a)):
        if a[i] > 0:
            found = i
    return found


@reaches("CountedLoops", "LoopToMap")
def counting_down(a, out):
    i = len(a) - 1
    while i >= 0:
        out[i] = 2 * a[i]
        i -= 3
    return i


@reaches("CountedLoops", "LoopToMap")
def until_equal(a, out):
    i = 0
    while i != len(a):
        out[i] = a[i] + 1
        i += 1
    return i


@reaches("Inductions", "LoopToMap")
def second_counter(a, out):
    k = len(a)
    for i in range(len(a)):
        k -= 1
        out[k] = a[i]
    return k


@reaches("Peeling", "LoopToMap")
def previous_value(a, out):
    previous = a.dtype.type(0)
    for i in range(len(a)):
        out[i] = a[i] - previous
        previous = a[i]
    return previous


@reaches("Staging")
def costly_before(a, out):
    level = 0.0
    for i in range(len(a)):
        level = np.tanh(a[i]) + 0.5 * level
        out[i] = level


@reaches("LateStaging")
def costly_after(a, out):
    level = 0.0
    for i in range(len(a)):
        level = a[i] + 0.5 * level
        out[i] = np.tanh(level)


@reaches("LoopFission")
def two_statements(a, out):
    for i in range(1, len(a)):
        a[i] = np.tanh(a[i])
        out[i] = a[i] - a[i - 1]


@reaches("Speculation", "IfConversion")
def costly_branches(a, out):
    for i in range(len(a)):
        if a[i] > 0:
            out[i] = np.tanh(a[i])
        else:
            out[i] = np.exp(a[i])


@reaches("ConditionalAccumulators")
def all_but_itself(a, out):
    for i in range(len(a)):
        for j in range(len(a)):
            if j != i:
                out[i] += a[j]


@reaches("Delinearization", "LoopToMap")
def flattened(a, out):
    n = len(a)
    table = np.zeros((n, n))
    for k in range(n * n):
        table[k // n, k % n] = a[k % n] + k
    return table


@reaches("CopyElision")
def scan_into(a, out):
    out[:] = np.cumsum(a)


@reaches("IndexSetSplitting")
def clamped(a, out):
    for i in range(len(a)):
        out[i] = a[max(i - 1, 0)] + a[min(i + 1, len(a) - 1)]


def awkward(n):
    """Vectors with ties, signed zeros, infinities and NaNs, also at the start."""
    plain = np.round(sample(n) * 2) + 0.0
    yield plain
    yield np.where(np.arange(n) % 2, 0.0, -0.0)
    yield np.full(n, -np.inf)
    for place in (0, n // 2) if n else ():
        yield np.where(np.arange(n) == place, np.nan, plain)


@pytest.mark.parametrize(("function", "policies"), SPELLINGS)
def test_it_reaches_its_policy(function, policies):
    a, out = sample(5000), np.zeros(5000)
    assert policies <= applied(function, a, out)
    if function not in (all_but_itself, flattened):
        agree(function, a, out)
    for a in awkward(301):
        agree(function, a, np.zeros(301))


@pytest.mark.parametrize(("function", "policies"), SPELLINGS)
def test_its_schedule_stays_in_bounds_at_any_size(function, policies):
    with shrunk():
        for n in (0, 1, 14):
            for a in list(awkward(n))[:: 1 if n > 1 else 9]:
                agree(function, a, np.zeros(n), using=lowered(function, 3))


def last_of_the_greatest(a, out):
    m = -np.inf
    for x in a:
        if x >= m:
            m = x
    return m


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("function", [greatest, last_of_the_greatest])
def test_the_sign_of_the_winning_zero_is_kept(function, strict):
    compiled = hr.jit(function, strict=strict)
    for zero in (0.0, -0.0):
        a = np.full(100_000, -1.0)
        a[[3, 8, 16, 70_001, 70_008]] = zero, -zero, -zero, -zero, zero
        assert str(compiled(a, a.copy())) == str(function(a, a)) == str(zero)


def wrapping_step(out, p, q):
    k, wide = 0, np.int64(0)
    for i in range(len(out)):
        out[i] = k + wide
        k += int(p + q)
        wide += p + q
    return k, wide


def test_a_step_wraps_in_its_own_type():
    agree(wrapping_step, np.zeros(4), np.int8(100), np.int8(100))


def two_scans(a, b, first, second):
    t, u = np.cumsum(a), np.cumsum(b)
    second[:] = u
    total = u.sum()
    first[:] = t
    return total


def test_an_elided_copy_does_not_hide_a_later_use():
    agree(two_scans, sample(50), sample(50, seed=1), np.zeros(50), np.zeros(50))


def overshooting(a, start):
    i = start
    while i != len(a):
        a[i] = 1
        i += 1


def test_a_counter_that_starts_beyond_its_bound_runs_on():
    assert "CountedLoops" not in applied(overshooting, sample(9), 12)
    agree(overshooting, sample(9), 12, raises=IndexError)


@pytest.mark.parametrize("function", [counting_down, until_equal, costly_before, costly_after])
def test_a_short_output_raises_at_pythons_iteration(function):
    args = sample(900), np.zeros(400)
    (expected, (_, left)), (error, (_, found)) = (
        outcome_of(f, duplicate(args, {})) for f in (function, hr.jit(function))
    )
    assert type(error) is type(expected) is IndexError
    np.testing.assert_allclose(found, left, rtol=0, atol=1e-14)


def with_math(function):
    def mapped(a, out):
        for i in range(len(a)):
            out[i] = function(a[i])

    return mapped


_EDGES = {
    math.exp: 709.782712893384,
    math.expm1: 709.782712893384,
    math.exp2: 1024,
    math.cosh: 710.4758600739439,
    math.sinh: 710.4758600739439,
    **dict.fromkeys((math.sqrt, math.log, math.log2, math.log10, math.sin, math.tan), 0),
    **dict.fromkeys((math.log1p, math.asin, math.acos, math.acosh, math.atanh), 1),
}


@pytest.mark.parametrize("function", _EDGES, ids=lambda x: x.__name__)
def test_a_math_function_raises_exactly_where_python_does(function):
    mapped, inside = with_math(function), 1.5 if function is math.acosh else 0.5
    compiled, edge = hr.jit(mapped), _EDGES[function]
    near = [edge, math.nextafter(edge, math.inf), math.nextafter(edge, -math.inf), math.inf]
    for x in (*near, *(-y for y in near), math.nan):
        a = np.full(300, inside)
        a[200] = x
        (expected, (_, left)), (outcome, (_, found)) = (
            outcome_of(f, (a, np.zeros(300))) for f in (mapped, compiled)
        )
        assert type(outcome) is type(expected), x
        np.testing.assert_allclose(found[:201], left[:201], rtol=1e-14)


def provably_safe(a, out):
    for i in range(len(a)):
        square = a[i] * a[i]
        out[i] = math.exp(-0.5 * square) + math.sqrt(square + 1) + math.log(2 + abs(a[i]))


def nearly_safe(a, out):
    for i in range(len(a)):
        out[i] = math.log(a[i] * a[i])


def test_checks_go_only_where_the_range_of_an_operand_is_known():
    a, out = np.zeros(300), np.zeros(300)
    sdfg = hr.jit(provably_safe).to_sdfg(a, out)
    sdfg.optimize()
    assert "check" not in str(sdfg)
    agree(provably_safe, np.array([0, -0.0, np.inf, np.nan, 1e200, -3]), out)
    assert "BlockedChecks" in applied(nearly_safe, a, out)
    agree(nearly_safe, a, out, raises=ValueError)


@pytest.mark.parametrize("x", [-0.0, -math.inf, math.inf, 2.0])
def test_half_powers_of_python_floats(x):
    def powers(x):
        return x**0.5, math.pow(x, 0.5), math.pow(x, 1.5), x**2.5

    assert [str(y)[:12] for y in hr.jit(powers)(x)] == [str(y)[:12] for y in powers(x)]


PARTS = {
    "row": lambda a, b: (a @ b)[0] * 2,
    "box": lambda a, b: (a @ b)[2:5, 1:] + 1,
    "chain": lambda a, b: (a @ b @ a)[:, -1] * 2,
    "trace": lambda a, b: np.trace(a @ b),
}


@pytest.mark.parametrize("name", PARTS)
def test_a_product_is_computed_only_where_it_is_read(name):
    a, b = sample(90, 70), sample(70, 90, seed=1)
    assert "ProductDemand" in applied(PARTS[name], a, b)
    agree(PARTS[name], a, b)


def symmetrized(a):
    sums = np.cumsum(a, axis=0)
    return sums + sums.T


def less_the_first_column(a):
    a[:] = np.cumsum(a, axis=0) - a[:, :1]


@pytest.mark.parametrize("function", [symmetrized, less_the_first_column])
def test_a_nest_that_reads_across_columns_stays_out_of_a_scans_blocks(function):
    agree(function, np.round(sample(600, 600) * 9))


def selection_sort(a):
    for i in range(len(a)):
        k = i
        for j in range(i + 1, len(a)):
            if a[j] < a[k]:
                k = j
        a[i], a[k] = a[k], a[i]


def test_a_search_inside_a_loop():
    agree(selection_sort, np.round(sample(700) * 9))
