"""The rewrites of arithmetic and of stencils, on NumPy programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace import transforms as T
from headrace.analysis.operations import arithmetic
from headrace.expr import FLOAT64, Const, Symbol, apply, evaluate
from headrace.ir import Alloc, Loop, Map
from headrace.transforms.arithmetic.factorization import factorized
from tests.support import sample
from tests.transforms.support import behaves, nodes, refuses, sdfg_of


def weighted(a, k, b, h):
    b[1:-1] = (0.5 * a[:-2] + 0.5 * a[2:] - a[1:-1]) / h + k[1:-1] * a[2:] + k[1:-1] * a[:-2]


def test_factorization():
    args = sample(9), sample(9, seed=1), sample(9, seed=2), 0.3
    sdfg = sdfg_of(weighted, *args).optimize().apply(T.Factorization)
    (loop,) = nodes(sdfg, Map)
    assert len(arithmetic([loop.body[0].value], {loop.symbol})) <= 7
    behaves(sdfg, weighted, *args)
    refuses(sdfg, T.Factorization, "no operation")
    refuses(hr.jit(weighted, strict=True).to_sdfg(*args).optimize(), T.Factorization, "strict")


SYMBOLS = [Symbol(name, FLOAT64) for name in "xyzh"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 99), st.integers(0, 99)), max_size=14))
def test_factorization_keeps_values(steps):
    pool = [*SYMBOLS, *(Const(c, FLOAT64) for c in (0.5, -2, 1))]
    values = dict(zip(SYMBOLS, (1.37, -0.61, 2.93, 0.77), strict=True))
    for kind, left, right in steps:
        x, y = pool[-1 - left % len(pool)], pool[-1 - right % len(pool)]
        new = apply(("add", "subtract", "multiply", "divide", "maximum")[kind], x, y)
        pool += [new] * bool(1e-3 < abs(evaluate(new, values)) < 1e3)
    for old, new in zip(pool[-3:], factorized(pool[-3:], set(SYMBOLS[:3])), strict=True):
        assert evaluate(new, values) == pytest.approx(evaluate(old, values), rel=1e-7)


def twice(a, b, c):
    for i in range(len(a)):
        b[i] = np.exp(a[i]) + 1
        c[i] = np.exp(a[i]) * 2


def test_common_subexpressions():
    a, b, c = (sample(7, seed=k) for k in range(3))
    sdfg = sdfg_of(twice, a, b, c).apply(T.CommonSubexpressions)
    assert repr(sdfg).count("exp") == 1
    behaves(sdfg, twice, a, b, c, natively=False)
    refuses(sdfg_of(twice, a, a, c), T.CommonSubexpressions, "share no term")


def turning(u, angle, steps):
    for _ in range(steps):
        u[:, 1:] = u[:, 1:] * np.cos(angle[:, 1:]) + np.cos(angle[:, :-1])


def test_invariant_hoisting():
    u, angle = sample(4, 21), sample(4, 21, seed=1)
    sdfg = sdfg_of(turning, u, angle, 3).apply(T.InvariantHoisting)
    assert repr(sdfg).count("cos") == 1 and "cos" not in repr(sdfg).partition("loop step")[2]
    for steps in (0, 3):
        behaves(sdfg, turning, u, angle, steps, natively=steps)
    refuses(sdfg_of(turning, u, u, 3), T.InvariantHoisting, "no costly term")


def nested(a, b):
    for i in range(1, a.shape[0] - 2):
        for j in range(1, a.shape[1] - 1):
            for k in range(a.shape[2]):
                b[i, j, k] = np.sin(a[i + 2, j + 1, k] * a[i + 1, j, k]) - np.sin(
                    a[i, j, k] * a[i - 1, j - 1, k]
                )


def test_shifted_reuse_and_blocking():
    sdfg = sdfg_of(nested, sample(9, 8, 5), sample(9, 8, 5))
    sdfg.apply_repeatedly(T.LoopToMap)
    sdfg.apply(T.ShiftedReuse)
    assert repr(sdfg).count("sin") == 1
    refuses(sdfg, T.ShiftedReuse, "no term recurs")
    sdfg.apply(T.StencilBlocking(rows=3), "i")
    (ring,) = nodes(sdfg, Alloc)
    assert [x.value for x in ring.container.shape[:2]] == [3, 4] and len(nodes(sdfg, Loop)) == 1
    for shape in ((9, 8, 5), (40, 13, 2), (4, 3, 1)):
        behaves(sdfg, nested, sample(*shape), sample(*shape, seed=1), natively=shape[0] == 40)


def test_blocking_needs_a_stencil():
    def double(a):
        a *= 2

    refuses(sdfg_of(double, sample(3, 4, 5)).optimize(), T.StencilBlocking, "share too little")
