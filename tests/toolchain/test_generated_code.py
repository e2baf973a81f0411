"""Generated code under each compiler that is installed. `.ci/run` gives clang more."""

import numpy as np
import pytest

import headrace as hr
from benchmarks import suite
from headrace.runtime import compilers, provenance, toolchain
from tests.support import agree, sample
from tests.toolchain.support import CLANGS, OTHERS

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


@pytest.fixture(params=[pytest.param(None, id="default"), *OTHERS])
def any_compiler(request, monkeypatch):
    if request.param:
        monkeypatch.setenv("CC", request.param)


def conversions(half, single, double):
    narrowed = single.astype(np.float16), double.astype(np.float16)
    return half.astype(np.float32), half.astype(np.float64), half.astype(bool), *narrowed


def around_each_tie(dtype):
    halves = EVERY_HALF[: 0x7C00 + 1].astype(dtype)
    halves[-1] = 65536
    ties = (halves[1:] + halves[:-1]) / 2
    ends = np.array(
        [np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal], dtype
    )
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), ends])
    return np.concatenate([values, -values])


def assert_converts_as_numpy(compiled):
    args = EVERY_HALF, around_each_tie(np.float32), around_each_tie(np.float64)
    with np.errstate(all="ignore"):
        for actual, expected in zip(compiled(*args), conversions(*args), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
            np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))


def test_every_float16_and_every_tie_converts_as_in_numpy(any_compiler):
    assert_converts_as_numpy(hr.jit(conversions))


def with_halves(a, scale, k):
    picked = np.where(a > 0, a * scale + 0.1, -np.inf)
    return (
        picked,
        a.sum(),
        a.max(),
        -a[0],
        (k * 999).astype(np.float16),
        (9 * a).astype(np.int8),
        a + 1j,
    )


def test_arithmetic_in_float16(any_compiler):
    args = sample(75, dtype=np.float16), np.float16(1.7), sample(9, dtype=int)
    agree(with_halves, *args, using=hr.jit(with_halves))


def extremes(a):
    return a.min(axis=1), a.max(axis=1), (a > 1).any(axis=1), (a < 2).all(axis=1)


def awkward_rows(dtype):
    a = sample(8, 75, dtype=dtype)
    a[1], a[2], a[3], a[4] = -abs(a[1]), abs(a[2]), np.inf, -np.inf
    a[5, 3], a[6, 74], a[7] = np.nan, -np.nan, a[7] * np.finfo(dtype).smallest_normal
    return a


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes(dtype, any_compiler):
    agree(extremes, awkward_rows(dtype), using=hr.jit(extremes))


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("kernel", ["gray_scott", "haversine", "kmeans"])
def test_kernel(kernel, name, monkeypatch):
    monkeypatch.setenv("CC", name)
    module = suite.load(kernel)
    agree(module.kernel, *module.arguments("small"), using=hr.jit(module.kernel))


@pytest.mark.parametrize("name", CLANGS)
def test_clang_runs_the_vector_loops_in_vectors(name, monkeypatch, tmp_path):
    def loops(a, single, half):
        stencil = a[:, :-4] + a[:, 1:-3] - 4 * a[:, 2:-2] + a[:, 3:-1] + a[:, 4:]
        return stencil, extremes(a), single.max(), np.exp(single).sum(), half * half

    monkeypatch.setenv("CC", name)
    args = sample(9, 75), sample(75, dtype=np.float32), sample(75, dtype=np.float16)
    program = hr.jit(loops)._job(args, {}).program()
    assert program.source.count("#pragma omp simd") >= 4
    (tmp_path / "loops.c").write_text(program.source)
    flags = *program._flags(), *toolchain.features().tuning, f"-I{toolchain.INCLUDE}"
    done = compilers.require().run([*flags, "-Werror=pass-failed", "-c", "loops.c"], tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_binary_is_tied_to_the_users_headers(any_compiler, tmp_path):
    (header := tmp_path / "my header.h").write_text("#include <math.h>\nint answer = 1;")
    binary = toolchain.build_user_code({"C": f'#include "program.h"\n#include "{header}"'}, [])
    ((_, headers, _),) = provenance.split(binary)[1]
    assert list(headers) == [str(header)] and provenance.is_current(binary)
    header.write_text("int answer = 2;")
    assert not provenance.is_current(binary)


def test_variables_may_have_the_names_of_the_systems_macros():
    def f(MAP_SHARED, PROT_READ, CLOCK_REALTIME, M_PI):
        return MAP_SHARED * PROT_READ + CLOCK_REALTIME - M_PI

    agree(f, sample(3), 2.0, 3.0, 4.0)
