"""A default operator differs from a strict one only in the last bits, at any magnitude."""

import numpy as np
import pytest
import sympy

import headrace as hr
from headrace import fd
from headrace.fd.liberties import Arithmetic, Liberties

GRID = fd.Grid((41, 41))
BUMP = np.exp(-50 * np.add.outer(*[np.linspace(-1, 1, 41) ** 2] * 2))


@pytest.fixture
def runs(monkeypatch):
    """The arithmetic of each run."""
    taken, original = [], Liberties.run

    def recording(self, *arguments):
        *others, run = arguments
        return original(self, *others, lambda x: (taken.append(x), run(x))[1])

    monkeypatch.setattr(Liberties, "run", recording)
    return taken


def wave(height, speed, fading=1.0, steps=60, **options):
    u, m = fd.TimeFunction("u", GRID, 2, time_order=2), fd.Function("m", GRID)
    keep = fd.Constant("keep", fading)
    u.data[:], m.data[:] = height * BUMP, speed**-2
    step = fd.Eq(u.forward, keep * fd.solve(m * u.dt2 - u.laplace, u.forward))
    fd.Operator(step, **options).apply(dt=0.01 / speed, time_M=steps)
    return u.data[(steps + 1) % 3]


def assert_alike(actual, expected):
    assert np.isfinite(expected).all() and expected.any()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * float(abs(expected).max()))


@pytest.mark.parametrize("steps", [3, 60])
@pytest.mark.parametrize(
    ("height", "speed"), [(1e-20, 3e8), (1e-30, 3e8), (1e-37, 1), (1e33, 1), (1e-8, 1e15)]
)
def test_a_wave_of_any_height(height, speed, steps):
    assert_alike(wave(height, speed, steps=steps), wave(height, speed, steps=steps, strict=True))


def test_only_a_long_run_flushes_and_only_while_it_runs(runs):
    wave(1, 1, steps=3)
    wave(1, 1)
    assert runs == [Arithmetic.REGROUPED, Arithmetic.FLUSHED]
    tiny = np.full(100_000, 1e-30, np.float32)
    assert (tiny * np.float32(1e-10)).all() and hr.jit(lambda a: a * 1e-10)(tiny).all()


def test_a_run_whose_field_fades_is_done_again(runs):
    actual = wave(1, 1e3, fading=0.08)
    assert runs[0] is Arithmetic.FLUSHED and len(runs) > 1
    assert_alike(actual, wave(1, 1e3, fading=0.08, strict=True))


def test_a_run_from_zero_is_done_again_from_zero(runs):
    def shot(**options):
        u, total = fd.TimeFunction("u", GRID), fd.Function("total", GRID)
        src = fd.SparseTimeFunction("src", GRID, nt=66, coordinates=[(0.5, 0.5)])
        src.data[0] = 1
        equations = [fd.Eq(u.forward, u / 4), src.inject(u.forward, src), fd.Inc(total, u)]
        fd.Operator(equations, **options).apply()
        return np.array([*u.data[:, 20, 20], total.data[20, 20]])

    np.testing.assert_array_equal(shot(), shot(strict=True))
    assert runs[0] is Arithmetic.FLUSHED and len(runs) > 1


def test_a_test_of_a_changing_field_sees_denormal_numbers():
    u, count = fd.TimeFunction("u", GRID), fd.Function("count", GRID)
    u.data[0], u.data[0, 0, 0] = 1e-40, 1
    is_set = sympy.Piecewise((1, u > 0), (0, True))
    fd.Operator([fd.Eq(u.forward, u), fd.Inc(count, is_set)]).apply(time_M=49)
    assert (count.data == 50).all()


@pytest.mark.parametrize(
    ("formula", "value", "number"),
    [
        (lambda f, k, c: f * 1e-10, 1e-30, 1),
        (lambda f, k, c: (f + k) / c + f * k, 1e-39, 1e-39),
        (lambda f, k, c: f / 4 + k / 4 + f.subs(f.dimensions[0], 0) / 4, 3e38, 1),
        (lambda f, k, c: c * (c * f + c * k + f * 1e-30), 1e30, 1e-25),
        (lambda f, k, c: c * (c * f + c * k + 1e-20), 1e-30, 1e25),
    ],
    ids=["denormal", "reciprocal", "common weight", "small weights", "large weights"],
)
@pytest.mark.parametrize("side", [5, 300], ids=["whole", "sampled"])
def test_a_formula_at_the_ends_of_the_range(formula, value, number, side):
    grid = fd.Grid((side, side))
    f, k, out, expected = (fd.Function(name, grid) for name in ("f", "k", "out", "expected"))
    f.data[:] = k.data[:] = value
    right = formula(f, k, fd.Constant("c", number))
    fd.Operator(fd.Eq(out, right)).apply()
    fd.Operator(fd.Eq(expected, right), strict=True).apply()
    assert_alike(out.data, expected.data)
