"""`hr.stencil` in compiled code, against padding and slicing in NumPy."""

import numpy as np
import pytest

import headrace as hr
from headrace.library.stencil import Stencil
from headrace.transforms.stencils.absorb_map import StencilAbsorbMap
from headrace.transforms.stencils.fusion import StencilFusion
from tests.support import agree, sample
from tests.transforms.support import behaves, nodes, refuses, sdfg_of

N, M = hr.symbol("N"), hr.symbol("M")


def laplacian(u):
    return u[-1, 0] + u[1, 0] + u[0, -1] + u[0, 1] - 4 * u[0, 0]


def padded_laplacian(u, boundary):
    if boundary == "shrink":
        return np.pad(padded_laplacian(u, 0)[1:-1, 1:-1], 1)
    if isinstance(boundary, str):
        p = np.pad(u, 1, "wrap" if boundary == "wrap" else "edge")
    else:
        p = np.pad(u, 1, constant_values=boundary)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u


@pytest.mark.parametrize("boundary", [2.5, "copy", "nearest", "wrap", "shrink"])
def test_boundary_conditions(boundary):
    def once(u, boundary):
        return hr.stencil(laplacian, u, boundary=boundary)

    u = sample(5, 6, dtype=np.float32)
    behaves(sdfg_of(once, u, boundary), padded_laplacian, u, boundary, natively=False)


def test_time_steps_in_place():
    @hr.jit
    def heat(u, rate, steps):
        for _ in range(steps):
            hr.stencil(lambda u: u[0, 0] + rate * laplacian(u), u, out=u, boundary="shrink")

    def reference(u, rate, steps):
        for _ in range(steps):
            u += rate * padded_laplacian(u, "shrink")

    for shape in [(40, 50), (2, 11)]:
        agree(reference, sample(*shape), 0.1, 3, using=heat)


def test_branches_loops_broadcasting_and_a_condition_for_each_array():
    def upwind(u, speed, dt):
        if speed[0] > 0:
            return dt * sum(u[0, -k] for k in range(2)) * speed[1]
        return 0

    def program(u, speed):
        return hr.stencil(upwind, u, speed, 0.5, boundary=("wrap", 3, None))

    def reference(u, speed):
        return np.where(speed > 0, 0.5 * (u + np.roll(u, 1, 1)) * np.append(speed[1:], 3), 0)

    args = sample(3, 8), sample(8)
    behaves(sdfg_of(program, *args), reference, *args, natively=False)


def test_types_are_numpys():
    def program(u):
        return hr.stencil(lambda u: u[1] * 100, u, boundary="wrap"), hr.stencil(
            lambda u: u[0] / 2, u
        )

    u = sample(7, dtype=np.int8)
    behaves(sdfg_of(program, u), lambda u: (np.roll(u, -1) * 100, u / 2), u, natively=False)


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (lambda u: hr.stencil(laplacian, u, boundary="mirror"), ValueError, "not 'mirror'"),
        (lambda u: hr.stencil(laplacian, u, boundary=(0, 1)), ValueError, "2 boundary conditions"),
        (lambda u: hr.stencil(laplacian, u, out=u[:1]), ValueError, "shape of its arrays"),
        (lambda u: hr.stencil(laplacian, u, out=u.astype(int)), TypeError, "float64 to int64"),
        (lambda u: hr.stencil(laplacian, 1.0), TypeError, "at least one array"),
        (lambda u: hr.stencil(lambda v: v[1], u), hr.CompileError, "one offset for each axis"),
        (lambda u: hr.stencil(lambda v: v, u), hr.CompileError, "must return a number"),
        (lambda u: hr.stencil(lambda v: v[0, int(v[0, 0])], u), hr.CompileError, "offset must be"),
    ],
)
def test_misuse(program, error, message):
    with pytest.raises(error, match=message):
        hr.jit(program)(sample(3, 4))


def test_outside_compiled_code():
    with pytest.raises(TypeError, match="only inside a compiled function"):
        hr.stencil(laplacian, sample(3, 4))


def twice(u, first, second):
    t = hr.stencil(laplacian, u, boundary=first)
    return hr.stencil(laplacian, t, boundary=second)


@pytest.mark.parametrize("rules", [("shrink", "shrink"), (1.5, "nearest"), ("wrap", 2.5)])
def test_fusion(rules):
    def reference(u, first, second):
        return padded_laplacian(padded_laplacian(u, first), second)

    sdfg = sdfg_of(twice, sample(6, 7), *rules).apply(StencilFusion, "t")
    (node,) = nodes(sdfg, Stencil)
    assert len(node.reads) == 13
    behaves(sdfg, reference, sample(6, 7), *rules, natively=rules[0] == "shrink")


def test_fusion_refuses_to_wrap_what_is_not_periodic():
    refuses(sdfg_of(twice, sample(6, 7), "nearest", "wrap"), StencilFusion, "does not wrap", "t")


def test_absorbing_a_map_and_saving(tmp_path):
    @hr.program
    def rows(u: hr.float64[N, M], w: hr.float64[N], v: hr.float64[N, M]):
        for k in hr.map[1 : N - 1]:
            hr.stencil(
                lambda p, q, c: c * (p[1] - q[-1]),
                u[k - 1],
                u[k + 1],
                2 * w[k],
                out=v[k],
                boundary="wrap",
            )

    def reference(u, w, v):
        v[1:-1] = 2 * w[1:-1, None] * (np.roll(u[:-2], -1, 1) - np.roll(u[2:], 1, 1))

    args = sample(5, 6), sample(5), sample(5, 6, seed=1)
    sdfg_of(rows, *args).apply(StencilAbsorbMap).save(tmp_path / "rows.json")
    sdfg = hr.SDFG.from_file(tmp_path / "rows.json")
    assert nodes(sdfg, Stencil)[0].offsets == (((0, 1), (2, -1)), ((0, 0),))
    behaves(sdfg, reference, *args)


def test_absorbing_refuses_a_body_with_more_in_it():
    @hr.program
    def rows(u: hr.float64[N, M], v: hr.float64[N, M]):
        for k in hr.map[0:N]:
            v[k] = 1 + hr.stencil(lambda p: p[1], u[k])

    refuses(sdfg_of(rows, sample(3, 4), sample(3, 4)), StencilAbsorbMap, "more than one stencil")
