"""The definitions of `expr/elementary`, as each C compiler builds them for each processor."""

import functools
import itertools
import math
import os
import platform
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest

from headrace.expr import OPS, elementary
from headrace.expr.elementary.steps import in_order
from headrace.runtime import toolchain
from tests.sve.emulator import COMPILER, QEMU, needs_emulator
from tools.elementary_loops import INTERVALS, Library, head, loops, native_flags, points
from tools.measure_accuracy import ulps

FUNCTIONS = sorted(INTERVALS)
ALL = [*FUNCTIONS, "logaddexp", "logaddexp2"]
DTYPES = np.float32, np.float64

_FLUSHING = f"""
#include "float_mode.h"
{head("flush", "char")} {{
    hr_set_float_mode(count ? hr_float_mode() | HR_FLUSH : hr_float_mode() & ~HR_FLUSH);
}}
"""


@functools.cache
def built(kind):
    if kind == "clang" and not shutil.which("clang"):
        pytest.skip("needs clang")
    if kind == "no fma" and platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    with mock.patch.dict(os.environ, {"CC": "clang"} if kind == "clang" else {}):
        flags = ["-march=x86-64"] if kind == "no fma" else native_flags()
        flags += ["-ffp-contract=fast"] * (kind == "relaxed")
        return Library(loops(ALL) + _FLUSHING, flags)


def computed(name, *operands, kind="native", form="vectors"):
    arrays = [np.ascontiguousarray(x) for x in np.broadcast_arrays(*operands)]
    return built(kind).run(f"{form}_{name}_{8 * arrays[0].itemsize}", *arrays)


def special(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-20, 0.5, 1, 2, 3, 2.5, 200, 2000, 1e30]
    sizes += 2**info.nmant + 1, 2 ** (info.nmant + 1) + 2, info.max, np.inf, np.nan
    values = [*sizes, *(-x for x in sizes)]
    return np.array([*itertools.product(values, repeat=elementary.arity(name))], dtype).T.copy()


def mixed(name, dtype):
    usual = points(name if name in INTERVALS else "hypot", dtype, 200)
    return [np.concatenate(pair) for pair in zip(special(name, dtype), usual, strict=True)]


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert np.all((np.signbit(actual) == np.signbit(expected)) | np.isnan(expected))


@pytest.fixture(params=["native", "no fma"])
def kind(request):
    return request.param


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_two_ulps(name, kind):
    for dtype in DTYPES:
        operands = points(name, dtype, 40)
        cases = zip(computed(name, *operands, kind=kind), *operands, strict=True)
        error, given = max((ulps(name, given, result), given) for result, *given in cases)
        assert error <= 2, given


@pytest.mark.parametrize("name", ALL)
def test_zeros_denormals_infinities_and_nans(name, kind):
    for dtype in DTYPES:
        operands = special(name, dtype)
        function = getattr(np, name, None) or np.vectorize(getattr(math, name))
        with np.errstate(all="ignore"):
            expected = function(*operands.astype(float)).astype(dtype)
        actual, info = computed(name, *operands, kind=kind), np.finfo(dtype)
        is_exact = ~np.isfinite(expected) | (expected == 0) | (abs(expected) == 1)
        assert_identical(actual[is_exact], expected[is_exact])
        cancels = name.startswith("logaddexp")  # It adds a number below one to the larger operand.
        slack = info.eps if cancels else info.smallest_subnormal
        np.testing.assert_allclose(actual, expected, 4 * info.eps, slack)


@pytest.mark.parametrize("name", ALL)
def test_vectors_scalars_and_folding_give_one_result(name, kind):
    fused = bool({"__FMA__", "__ARM_FEATURE_FMA"} & toolchain.features().macros)
    for dtype in DTYPES:
        operands = mixed(name, dtype)
        results = computed(name, *operands, kind=kind)
        assert_identical(computed(name, *operands, kind=kind, form="scalars"), results)
        step = len(results) // 12
        cases = zip(*(x[::step] for x in operands), strict=True)
        folded = [elementary.compute(name, x, fused and kind == "native") for x in cases]
        assert_identical(np.array(folded), results[::step])


@pytest.mark.parametrize("other", ["clang", "relaxed"])
def test_another_build_gives_the_same_bits(other):
    for name, dtype in itertools.product(ALL, DTYPES):
        operands = mixed(name, dtype)
        assert_identical(computed(name, *operands, kind=other), computed(name, *operands))


@needs_emulator
def test_arm_gives_the_same_bits(tmp_path):
    if not {"__FMA__", "__ARM_FEATURE_FMA"} & toolchain.features().macros:
        pytest.skip("needs a processor with fused multiply-add")
    cases = [(name, mixed(name, dtype)) for name in ALL for dtype in DTYPES]
    calls = "".join(
        f"fread(x, {x[0].nbytes}, 1, stdin); fread(y, {x[0].nbytes}, 1, stdin);\n"
        f"vectors_{name}_{8 * x[0].itemsize}(x, y, out, {x[0].size});\n"
        f"fwrite(out, {x[0].nbytes}, 1, stdout);\n"
        for name, x in cases
    )
    memory = ", ".join(f"*{x} = malloc(1 << 16)" for x in ("x", "y", "out"))
    main = f"#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ void {memory}; {calls} }}"
    (tmp_path / "main.c").write_text(loops(ALL) + main)
    flags = [*toolchain.ARITHMETIC, "-w", "-static", f"-I{toolchain.INCLUDE}"]
    subprocess.run([COMPILER, *flags, "main.c", "-lm"], cwd=tmp_path, check=True)
    given = b"".join(x[0].tobytes() + x[-1].tobytes() for _, x in cases)
    answer = subprocess.check_output([QEMU, tmp_path / "a.out"], input=given)
    for name, x in cases:
        assert_identical(np.frombuffer(answer, x[0].dtype, x[0].size), computed(name, *x))
        answer = answer[x[0].nbytes :]


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_results(dtype, kind):
    def check(name, expected, *operands):
        given = (np.array(x, dtype, ndmin=1) for x in operands)
        assert_identical(computed(name, *given, kind=kind), np.array(expected, dtype, ndmin=1))

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", np.ldexp(1.0, exponents), exponents)
    check("power", np.ldexp(1.0, exponents), 2, exponents)
    check("log2", exponents, np.ldexp(1.0, exponents))
    decades = range(-info.maxexp * 3 // 10 + 3, info.maxexp * 3 // 10)
    check("log10", decades, [float(f"1e{k}") for k in decades])
    pairs = [(x, y) for x in range(-300, 300) for y in range(34) if abs(x**y) < 2 << info.nmant]
    check("power", [x**y for x, y in pairs], *zip(*pairs, strict=True))
    whole = np.arange(256 if dtype is np.float32 else 200_000)
    check("cbrt", -whole, -(whole**3))
    check("power", whole, whole**2, 0.5)
    check("hypot", 5 * whole, 3 * whole, 4 * whole)
    (x,) = points("exp", dtype, 500)
    check("power", x, x, 1)
    check("hypot", abs(x), x, 0)
    check("arctan", np.pi / 4, 1)
    check("arctan2", np.pi / 4 * np.arange(5), [0, 3, 3, 3, 0], [3, 3, 0, -3, -3])
    check("arccos", [np.pi, np.pi / 2, 0], [-1, 0, 1])
    check("arcsin", np.pi / 2, 1)
    check("sin", [1, -1], [np.pi / 2, 3 * np.pi / 2])
    check("cos", [-1, 1], [np.pi, 2 * np.pi])


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_are_in_range(dtype, kind):
    near = np.geomspace(1e-12, 1e-2, 500)
    peaks = np.arange(400)[:, None] * np.pi / 2 + [0, *near, *-near]
    x = np.concatenate([peaks.ravel(), *points("tanh", dtype, 5000)], dtype=dtype)
    for name, low, high in [
        *((name, -1, 1) for name in ("sin", "cos", "tanh", "erf")),
        ("erfc", 0, 2),
        ("cosh", 1, np.inf),
        ("exp", 0, np.inf),
        ("expm1", -1, np.inf),
        ("arctan", -np.pi / 2, np.pi / 2),
    ]:
        results = computed(name, x, kind=kind)
        assert dtype(low) <= results.min() and results.max() <= dtype(high), name


def test_overflow_starts_where_it_does_in_python(kind):
    largest = {"exp": 709.782712893384, "sinh": 710.4758600739439, "exp2": math.nextafter(1024, 0)}
    for name, x in (largest | {"expm1": largest["exp"], "cosh": largest["sinh"]}).items():
        last, beyond = computed(name, np.array([x, math.nextafter(x, math.inf)]), kind=kind)
        assert (last, beyond) == (pytest.approx(getattr(math, name)(x), 1e-15), math.inf)


def test_the_angle_nearest_to_a_quarter_turn(kind):
    x = np.array([6381956970095103 * 2.0**797])
    assert ulps("cos", x, computed("cos", x, kind=kind)[0]) < 1


@pytest.mark.parametrize("name", ALL)
def test_flushing_denormals_changes_only_tiny_numbers(name):
    for dtype in DTYPES:
        operands, tiny = mixed(name, dtype), np.finfo(dtype).tiny
        operands = [np.where(abs(x) < tiny, np.copysign(0, x), x) for x in operands]
        expected, function = computed(name, *operands), f"vectors_{name}_{8 * tiny.itemsize}"
        built("native").run("flush", np.zeros(1))
        try:
            actual = built("native").run(function, *operands)
        finally:
            built("native").run("flush", np.zeros(0))
        np.testing.assert_allclose(actual, expected, 2 * np.finfo(dtype).eps, 2 * tiny)


@pytest.mark.parametrize("name", ALL)
def test_the_table_of_operations_knows_the_cost(name):
    result = elementary.traced(name if name in elementary.DEFINITIONS else f"quick_{name}", 64)
    steps = sum(bool(x.operands) and "bits" not in x.step for x in in_order(result))
    assert 0.6 < steps / OPS[name].cost < 1.75
