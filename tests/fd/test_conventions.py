"""Conventions that the reference problems leave open. They follow Devito."""

import copy

import numpy as np
import pytest
import sympy

from headrace import fd

GRID = fd.Grid((6, 5), extent=(5.0, 4.0), dtype=np.float64)
X, Y = GRID.dimensions
P, K = (fd.Function(name, GRID, space_order=2) for name in "pk")
NODE = fd.Function("node", GRID, space_order=2, staggered=fd.NODE)
HALF = fd.Function("half", GRID, space_order=2, staggered=X)
for seed, field in enumerate((P, K, NODE, HALF)):
    field.data[:] = np.random.default_rng(seed).random(GRID.shape)


def at(field, offset):
    return field.data_with_halo[2 + offset : 8 + offset, 2:-2]


def flux(k, u, offset):
    return at(k, offset) * (at(u, offset) - at(u, offset - 1))


def product(offset):
    return at(P, offset) * (at(HALF, offset) + at(HALF, offset - 1)) / 2


@pytest.mark.parametrize(
    ("place", "expression", "expected"),
    [
        (None, fd.first_derivative(P, X, 2), at(P, 1) - at(P, 0)),
        (None, fd.Derivative(P, X, X), at(P, 1) - 2 * at(P, 0) + at(P, -1)),
        (None, sympy.simplify(P.dx2.evaluate), at(P, 1) - 2 * at(P, 0) + at(P, -1)),
        (None, NODE.dx, at(NODE, 0) - at(NODE, -1)),
        (X, HALF.dx, at(HALF, 0) - at(HALF, -1)),
        (None, HALF.dx.T, at(HALF, -1) - at(HALF, 0)),
        (None, HALF.dxc, (at(HALF, 1) - at(HALF, -1)) / 2),
        (Y, HALF.dxc, (at(HALF, 1) - at(HALF, -1)) / 2),
        (X, (P * HALF).dx, product(1) - product(0)),
        (None, (K * NODE.dx).dx, flux(K, NODE, 1) - flux(K, NODE, 0)),
        (X, (K * HALF.dx(x0=X)).dx(x0=X + X.spacing / 2), flux(K, HALF, 1) - flux(K, HALF, 0)),
    ],
    ids=str,
)
def test_stencil(place, expression, expected):
    out = fd.Function("out", GRID, staggered=place)
    fd.Operator(fd.Eq(out, expression)).apply()
    np.testing.assert_allclose(out.data, expected, atol=1e-14)


def test_a_source_in_the_first_half_cell_reaches_the_halo():
    src = fd.SparseFunction("src", GRID, coordinates=[(0.25, 1)])
    src.data[:] = 1
    padded, bare = (fd.Function(f"f{n}", GRID, space_order=n, staggered=X) for n in (1, 0))
    fd.Operator(src.inject(padded, src) + src.inject(bare, src)).apply()
    assert padded.data_with_halo[:2, 2].tolist() == [0.25, 0.75]
    assert bare.data.sum() == bare.data[0, 1] == 0.75


def test_no_sweep_is_shared_where_that_would_order_another_loop():
    a, b = (fd.Function(name, GRID) for name in "ab")
    b.data[:] = P.data
    fd.Operator([fd.Eq(a, b[X - 1, Y]), fd.Eq(b, a[X, Y - 1])]).apply()
    np.testing.assert_array_equal(a.data, at(P, -1))


def test_a_symmetric_tensor_takes_the_lower_half():
    tau = fd.TensorFunction("tau", GRID)
    full = fd.TensorFunction("full", GRID, symmetric=False)
    full[0, 1].data[:], full[1, 0].data[:] = 1, 2
    fd.Operator(fd.Eq(tau, full)).apply()
    assert (tau[0, 1].data == 2).all()


@pytest.mark.parametrize("first", [4, fd.Constant("first", 4, np.int32), fd.Constant("first", 4)])
def test_snapshots_in_a_window_start_at_row_zero(first):
    time = GRID.time_dim
    window = fd.ConditionalDimension("w", time, 2, sympy.And(fd.Ge(time, first), fd.Le(time, 8)))
    frames = fd.TimeFunction("frames", GRID, save=3, time_dim=window)
    fd.Operator(fd.Eq(frames, time)).apply(time_M=12)
    assert frames.data[:, 0, 0].tolist() == [4, 6, 8]


def test_a_mirror_through_the_dimensions_of_a_subdomain():
    class Top(fd.SubDomain):
        def define(self, dimensions):
            return {X: X, Y: ("left", 2)}

    top, out = Top(GRID), fd.Function("out", GRID)
    depth = top.dimensions[1]
    fd.Operator(fd.Eq(out, P[X, fd.Abs(depth - 1)], subdomain=top)).apply()
    assert (top.shape, GRID.interior.shape) == ((6, 2), (4, 3))
    np.testing.assert_array_equal(out.data, np.pad(P.data[:, 1::-1], ((0, 0), (0, 3))))


def test_traces_that_share_coordinates_share_their_points():
    residual = fd.SparseTimeFunction("residual", GRID, nt=2, coordinates=[(1, 1), (2, 2), (3, 1)])
    made, seen = (
        fd.SparseTimeFunction(name, GRID, nt=2, coordinates=residual.coordinates) for name in "ab"
    )
    made.data[:], seen.data[:] = [10, 20, 30], [1, 2, 3]
    fd.Operator(fd.Eq(residual, made - seen)).apply()
    assert residual.data.tolist() == [[9, 18, 27]] * 2
    residual.coordinates.data[0] = 2, 3
    assert made.coordinates.data[0].tolist() == [2, 3]
    apart = fd.SparseTimeFunction("apart", GRID, nt=2, coordinates=residual.coordinates.data)
    with pytest.raises(ValueError, match="apart is not at the points of residual"):
        residual.inject(P, apart)


def test_a_staggered_tilted_term_has_its_adjoint():
    grid = fd.Grid((16, 16), extent=(15.0, 15.0), dtype=np.float64)
    p, v = (
        fd.TimeFunction(name, grid, space_order=4, staggered=place)
        for name, place in (("p", fd.NODE), ("v", grid.dimensions[0]))
    )
    tilt, rng = fd.Function("tilt", grid, space_order=4), np.random.default_rng(0)
    tilt.data[:] = rng.random(grid.shape)
    p.data[0, 5:-5, 5:-5], v.data[0, 5:-5, 5:-5] = rng.random((2, 6, 6))
    fd.Operator([fd.Eq(p.forward, tilt * v.dy), fd.Eq(v.forward, (tilt * p).dy)]).apply(time_M=0)
    assert (p.data[0] * p.data[1]).sum() == pytest.approx(-(v.data[0] * v.data[1]).sum())


def test_a_spacing_in_an_index_is_one_point():
    grid = fd.Grid((5,), extent=(16.0,))
    u, w = fd.TimeFunction("u", grid), fd.Function("w", grid)
    t, x = u.dimensions
    u.data[:] = np.arange(10).reshape(2, 5)
    fd.Operator(fd.Eq(w, u[t + t.spacing, x + x.spacing])).apply(time_M=0)
    assert w.data.tolist() == [6, 7, 8, 9, 0]


def test_a_spacing_may_be_a_constant_or_be_substituted():
    x = fd.SpaceDimension("x", spacing=fd.Constant("h_x", 5.0))
    f, slope, bend = (fd.Function(n, fd.Grid((9,), dimensions=(x,)), 2) for n in "fsb")
    f.data[:] = np.arange(9) ** 2
    fd.Operator([fd.Eq(slope, f.dxc), fd.Eq(bend, f.laplace.subs(x.spacing, 1))]).apply()
    assert (slope.data[5], bend.data[5]) == pytest.approx((2, 2))


def test_forward_is_the_furthest_step_of_a_centred_derivative():
    u = fd.TimeFunction("u", GRID, time_order=4, save=7)
    u.data[:4] = (np.arange(4.0) ** 2)[:, None, None]
    fd.Operator(fd.Eq(u.forward, fd.solve(u.dt2 - 2, u.forward))).apply(dt=1.0)
    np.testing.assert_allclose(u.data[:, 0, 0], np.arange(7.0) ** 2)


def test_time_runs_forwards_unless_a_step_needs_a_later_one():
    u, earlier = (fd.TimeFunction(name, GRID, save=5) for name in ("u", "earlier"))
    last = fd.Function("last", GRID)
    u.data[:] = np.arange(5)[:, None, None]
    fd.Operator([fd.Eq(earlier.backward, u), fd.Eq(last, u)]).apply()
    assert (last.data == 4).all()


def test_each_subdimension_has_its_own_bounds_and_loop():
    grid = fd.Grid((8,))
    (x,) = grid.dimensions
    inlet, outlet = fd.SubDimension.left("inlet", x, 2), fd.SubDimension.right("outlet", x, 3)
    f = fd.Function("f", grid)
    ramp = fd.Eq(f[outlet], outlet - outlet.symbolic_min + 1)
    fd.Operator([ramp, fd.Inc(f[inlet], f[outlet])]).apply()
    assert f.data.tolist() == [6, 6, 0, 0, 0, 1, 2, 3]


def test_a_counter_does_not_bound_its_loop():
    depth = fd.Function("depth", dimensions=(X, Y), shape=GRID.shape, space_order=0)
    depth.data[:] = P.data
    wet = fd.ConditionalDimension("wet", Y, condition=fd.Gt(depth, 0.5))
    count = fd.Function("count", dimensions=(wet,), shape=(1,), dtype=np.int32)
    fd.Operator(fd.Inc(count[0], 1, implicit_dims=(X, Y, wet))).apply()
    assert count.data[0] == (P.data > 0.5).sum()


def test_a_shallow_copy_has_its_own_data():
    kept = copy.copy(P)
    kept.data[:] += 1
    np.testing.assert_array_equal(kept.data, P.data + 1)


def test_saved_steps_are_read_once_they_are_written():
    u, ahead = (fd.TimeFunction(name, GRID, save=6) for name in ("u", "ahead"))
    fd.Operator([fd.Eq(u.forward, u + 1), fd.Eq(ahead, u.forward.forward)]).apply()
    assert ahead.data[:3, 0, 0].tolist() == [2, 3, 4]


def test_a_system_that_runs_backwards_has_one_loop():
    u, v, p = fd.TimeFunction("u", GRID, save=6), *(fd.TimeFunction(name, GRID) for name in "vp")
    back = [fd.Eq(v.backward, p + u), fd.Eq(p.backward, p + v.backward)]
    fd.Operator([fd.Eq(u.forward, u + 1), *back]).apply(time_m=1, time_M=4)
    assert p.data[0, 0, 0] == 34
