"""Math functions in compiled programs."""

import math
import platform
import re
import shutil
import subprocess

import numpy as np
import pytest

import headrace as hr
from headrace.expr import FLOAT64, Const, apply, elementary
from headrace.runtime import toolchain
from tests.machines import shrunk
from tests.support import agree, sample


def everywhere(x):
    """In the body of a vector loop and its tail, in a sequential loop, and alone."""
    whole = np.exp(x) + np.sin(x) * np.log(x) + x**x
    in_order, last = np.empty_like(x), x[0]
    for i in range(len(x)):
        in_order[i] = np.exp(last) + np.sin(last) * np.log(last) + last**last
        last = x[i] if in_order[i] > 0 else in_order[i]
    return whole, in_order, np.exp(last) + np.sin(last) * np.log(last) + last**last


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_input_has_one_result(dtype):
    compiled = hr.jit(everywhere)
    for value in np.linspace(0.9, 3, 40):
        assert len({*np.hstack(compiled(np.full(1003, value, dtype)))}) == 1


def disputed(name, *others):
    """A float for which the C library's result is not ours."""
    function = getattr(math, "pow" if name == "power" else name)
    for x in np.linspace(1.1, 3, 2000):
        if not elementary.agrees(name, (x, *others), np.float64(function(x, *others))):
            return float(x)
    raise AssertionError("the two never differ")


def test_a_constant_has_the_result_of_a_variable():
    a, b, c, d = disputed("exp"), disputed("log"), disputed("power", 0.3), disputed("sin")

    def both(x):
        constants = math.exp(a), math.log(b, 3), c**0.3, np.sin(d), np.sin((d, 1.0))[0]
        sine = np.sin(x[3])
        return constants, (math.exp(x[0]), math.log(x[1], 3), x[2] ** 0.3, sine, sine)

    constants, variables = hr.jit(both)(np.array([a, b, c, d]))
    assert constants == variables
    assert hr.jit(both, strict=True)(np.array([a, b, c, d]))[0][:3] == both([a, b, c, d])[0][:3]


def test_constants_fold_where_all_agree():
    assert apply("log2", Const(8, FLOAT64)) is Const(3, FLOAT64)
    agree(lambda a: a.reshape((2,) * int(math.log2(8))) * math.log(10**400), sample(8))


def test_strict_calls_the_c_library():
    def functions(x):
        return math.exp(x), math.sin(x), x**0.3

    compiled = hr.jit(functions, strict=True)
    for x in disputed("exp"), disputed("sin"), disputed("power", 0.3):
        assert compiled(x) == functions(x)


def test_only_what_is_used_is_printed():
    source = hr.jit(lambda a: np.exp(a)).source(sample(9))
    assert set(re.findall(r"hr_inline_\w+", source)) == {"hr_inline_exp_float64"}
    assert "elementary.h" not in hr.jit(lambda a: a + 1).source(sample(9))


def fresh(a, b):
    return np.sin(a) + np.cos(b * np.tan(a % 3))


def in_place(a, b):
    for i in range(len(a)):
        a[i] = np.cos(a[i])
        b[i] += a[i]


def summed(a, b):
    return (np.sin(a) + 2).sum(), np.cos(a).max()


def conditional(a, b):
    for i in range(len(a)):
        if np.sin(a[i]) > 0.1:
            b[i] = 7


def guarded(a, b):
    for i in range(len(a)):
        b[i] = np.sin(a[i + 1]) if i + 1 < len(a) else 0


def rows(a, b):
    grid = a[:1200].reshape(-1, 4)
    grid[:, 1::2] = np.sin(grid[:, 1::2])


def indexed(a, b):
    return b[(np.sin(a) * 5 + 5).astype(np.int64)]


@pytest.mark.parametrize("function", [fresh, in_place, summed, conditional, guarded, rows, indexed])
def test_a_block_with_a_huge_angle_runs_again(function):
    a, b = sample(1301), sample(1301, seed=1)
    a[[3, 601, 602, 1300]] = 1e22, -3e300, 2.0**40, 7e15
    agree(function, a, b)


def test_single_precision_has_smaller_huge_angles():
    a = np.geomspace(1e3, 1e38, 300, dtype=np.float32)
    with shrunk():
        agree(in_place, a, np.zeros_like(a))
    agree(in_place, np.array([np.inf, 1, np.nan, -np.inf], np.float32), np.ones(4, np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact(dtype):
    def divided(a, b):
        return a % b, np.fmod(a, b), a // b

    compiled, random, info = hr.jit(divided), np.random.default_rng(0), np.finfo(dtype)
    ends = [0, info.smallest_subnormal, info.tiny, 0.1, 1, 3, 360, info.max, np.inf, np.nan]
    pairs = [np.array([[x], [y]]) * s for x in ends for y in ends for s in (1, -1, [[1], [-1]])]
    b = random.standard_normal(5000) * 2 ** random.uniform(-20, 20, 5000)
    quotients = 2 ** random.uniform(-3, info.nmant - 3, 5000) * random.choice([-1, 1], 5000)
    pairs += [b * quotients, b], [b * np.rint(quotients), b], [b * quotients**2, b]
    for pair in pairs:
        with np.errstate(all="ignore"):
            expected = np.array(divided(*(operands := np.array(pair, dtype))))
        actual = np.array(compiled(*operands))
        np.testing.assert_array_equal(actual, expected)
        assert np.all((np.signbit(actual) == np.signbit(expected)) | np.isnan(expected))


def hard_to_vectorize(a, b, s):
    """With invariant operands, calls under conditions, and calls of calls."""
    for i in range(len(a)):
        x = np.tanh(s ** a[i]) + np.arctan2(s, np.log1p(a[i])) % s
        if x > 0:
            b[i] = np.sin(np.exp(x)) + np.hypot(x, s)
        elif x < -1:
            b[i] += np.logaddexp(np.cbrt(x), np.arcsinh(s))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names a processor of x86-64")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("compiler", "report"), [("gcc", "-fopt-info-vec"), ("clang", "-Rpass=loop-vectorize")]
)
def test_the_c_compiler_finds_vectors(compiler, report, dtype):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    source = hr.jit(hard_to_vectorize).source(*sample(2, 9, dtype=dtype).copy(), dtype(2))
    flags = [*toolchain.ARITHMETIC, "-march=haswell", f"-I{toolchain.INCLUDE}", report]
    command = [compiler, *flags, "-xc", "-S", "-o-", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    found = re.findall(r"<stdin>:(\d+):.*(?:loop vectorized|vectorized loop)", done.stderr)
    lines = source.splitlines()
    marked = [k + 1 for k, line in enumerate(lines) if line.startswith("#pragma omp simd")]
    assert marked and all(any(0 <= int(x) - k <= 3 for x in found) for k in marked), done.stderr
