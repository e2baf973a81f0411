"""Each kind of design gives NumPy's answer in simulation, and moves as little as it should."""

import re

import numpy as np
import pytest

import headrace as hr
from headrace import fd
from tests.machines import shrunk
from tests.support import agree, sample

N, M, K = (hr.symbol(x) for x in "NMK")


def simulate(function, *args, says=(), **options):
    """Gives the reads of each container."""
    compiled = hr.jit(function, target="hls", **options)
    agree(function, *args, using=compiled)
    explanation = compiled.explain(*args)
    assert "on the FPGA" in explanation
    assert [x for x in says if x not in explanation] == []
    assert says or ("on the host" not in explanation and "not streamed" not in explanation)
    return {name: x.reads for name, x in hr.fpga_traffic().items()}


def neighbours(a):
    return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8])
def test_axpy_spares_what_shares_a_word_with_its_ends(dtype):
    def axpy(a, x, y):
        y[3:-2] += a * x

    simulate(axpy, dtype(3), sample(45, dtype=dtype), sample(50, dtype=dtype))
    assert hr.fpga_traffic()["y"].writes == 45


def test_dot_for_every_length_around_the_partial_sums():
    dot = hr.jit(lambda x, y: x @ y, target="hls")
    for n in (1001, 129, 128, 127, 17):
        x, y = sample(n), sample(n, seed=1)
        assert dot(x, y) == pytest.approx(x @ y)
        assert hr.fpga_traffic()["x"].reads == n
    assert "interleaved partial" in dot.explain(x, y)
    assert "distance=16" in dot.source(x, y)


def test_reductions_along_any_axes():
    def totals(a):
        return a.sum(axis=0), a.max(axis=2), a.sum(axis=(0, 2)), a.min()

    simulate(totals, sample(14, 15, 19))


def test_a_nan_survives_the_partial_maxima():
    a = sample(20, 37)
    a[3, 36] = np.nan
    simulate(lambda a: a.max(axis=1), a)


def test_columns_beyond_the_longest_row_are_summed_in_blocks():
    a, x = sample(21, 75), sample(21)
    reads = simulate(lambda a, x: a.T @ x, a, x, max_row=32)
    assert reads["x"] == 3 * x.size


@pytest.mark.parametrize(("max_row", "passes"), [(None, 1), (16, 23)])
def test_gemv_keeps_its_vector_on_the_chip_if_it_fits(max_row, passes):
    a, x = sample(23, 37), sample(37)
    reads = simulate(lambda a, x: a @ x, a, x, max_row=max_row)
    assert (reads["a"], reads["x"]) == (a.size, passes * x.size)


def test_gemm_is_systolic():
    def gemm(alpha, a, b, beta, c):
        return alpha * (a @ b) + beta * c

    a, b = sample(19, 70), sample(70, 131)
    reads = simulate(gemm, 1.5, a, b, 0.5, sample(19, 131), says=["systolic array"])
    assert (reads["a"], reads["b"] // b.size) == (2 * a.size, 3)  # Tiles are 8 by 128.


def test_batches_transposes_and_integers_are_systolic_too():
    a, b = sample(13, 14, 17, dtype=np.int32), sample(13, 15, 17, dtype=np.int32)
    simulate(lambda a, b: a @ b.swapaxes(1, 2), a, b, says=["systolic array"])


def test_a_min_plus_product_in_the_dialect():
    @hr.program(target="hls")
    def paths(a: hr.float32[N, K], b: hr.float32[K, M], c: hr.float32[N, M]):
        for i, j in hr.map[0:N, 0:M]:
            for k in range(K):
                c[i, j] = np.minimum(c[i, j], a[i, k] + b[k, j])

    a, b, c = (sample(*shape, dtype=np.float32) for shape in ((9, 20), (20, 18), (9, 18)))
    expected = np.minimum(c, (a[:, :, None] + b).min(axis=1))
    paths(a, b, c)
    assert np.array_equal(c, expected)
    assert "systolic" in paths.explain(a, b, c)
    assert hr.fpga_traffic()["c"].copied_in == c.size  # What is updated is an input too.


def test_a_stencil_reads_each_element_once():
    def stencil(a, b):
        b[1:-1, 1:-1] = 0.2 * (neighbours(a) + a[1:-1, 1:-1])

    compiled = hr.jit(stencil, target="hls")
    for shape in ((21, 37), (14, 64), (40, 3), (3, 17)):
        agree(stencil, sample(*shape), sample(*shape, seed=1), using=compiled)
        traffic = hr.fpga_traffic()
        assert (traffic["a"].reads, traffic["b"].reads) == (np.prod(shape), 0)


def test_a_stencil_in_three_dimensions():
    def stencil(a):
        return a[2:, 1:-1, 2:-2] - a[:-2, :-2, 4:] * a[1:-1, 2:, :-4]

    a = sample(13, 64, 70, dtype=np.float32)  # The largest plane, whose rows end inside a word.
    assert simulate(stencil, a, max_row=70)["a"] == a.size


def test_paths_that_meet_again_do_not_deadlock_at_the_longest_row():
    def chain(a, weight):
        return neighbours(neighbours(a)) * weight[2:-2, 2:-2] + a[2:-2, 2:-2]

    a, weight = sample(15, 1000), sample(15, 1000, seed=1)
    agree(chain, a, weight, using=(compiled := hr.jit(chain, target="hls", max_row=1000)))
    traffic, source = hr.fpga_traffic(), compiled.source(a, weight)
    assert traffic["a"].reads == a.size
    assert len(traffic) == 3  # The temporary has no memory.
    # The short path holds two rows, a word and a pipeline's worth. The weight waits in memory.
    depths = re.findall(r'>, (\d+)> \w+\("([a-z]+)', source)
    assert [(int(x) - 32, name) for x, name in depths if x != "32"] == [(2 * 125 + 1 + 64, "a")]
    assert set(re.findall(r"HLS pipeline(.*)", source)) == {" II=1 style=frp"}


def test_a_chain_through_an_array_with_a_rim():
    def chain(a):
        b, c = np.zeros_like(a), a.copy()
        b[1:-1, 1:-1] = neighbours(a)
        c[1:-1, 1:-1] = neighbours(b)
        return c

    assert sorted(simulate(chain, sample(17, 29)).values()) == [0, 17 * 29]


def test_a_time_loop_keeps_its_arrays_on_the_device():
    def steps(a, b, count):
        for _ in range(count):
            b[1:-1, 1:-1] = 0.25 * neighbours(a)
            a[1:-1, 1:-1] += 0.1 * neighbours(b)
            a[0, 0] = a[1, 1]

    a = sample(17, 29)
    simulate(steps, a, sample(17, 29, seed=1), 3, says=["chained"])
    assert hr.fpga_traffic()["a"] == (3 * a.size + 3, 3 * 15 * 27 + 3, a.size, a.size)


def test_a_stencil_in_place_and_a_rebound_array():
    def steps(u, count):
        for _ in range(count):
            u[1:-1] += 0.1 * (u[:-2] - 2 * u[1:-1] + u[2:])
            u = u[1:] * 0.5
        return u, u[2] + 1

    simulate(steps, sample(77), 3)


def test_broadcasts_strides_overlaps_and_several_outputs():
    def several(a, x, y, z):
        z[...] = a[::-1] * x + y[:, None]
        return np.where(a > 0, np.exp(a), a.T[::-1]), a < z

    whole = sample(30, 19)
    simulate(several, whole[:19], sample(38)[::2], sample(19), whole[11:])


def test_what_has_no_spatial_form_is_pipelined_or_stays_on_the_host():
    def mixed(a, places):
        for i in range(1, len(a)):
            a[i] += 0.5 * a[i - 1]
        return a[places], a * 1j

    reasons = ["runs in order", "read from data", "can raise", "no complex128"]
    simulate(mixed, sample(40), np.arange(30)[::-1] - 9, says=reasons)


def test_a_nest_of_many_statements_is_one_kernel():
    def columns(a, b):
        for i in range(len(a)):
            for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13):
                b[i, k] = a[i, 13 - k]

    source = hr.jit(columns, target="hls").source(sample(20, 14), sample(20, 14, seed=1))
    assert source.count('extern "C"') == 1


def test_a_wave_operator():
    def field(target):
        grid = fd.Grid(shape=(19, 23))
        u = fd.TimeFunction(name="u", grid=grid, time_order=2, space_order=4)
        u.data[:] = sample(19, 23)
        step = fd.Eq(u.forward, fd.solve(u.dt2 - u.laplace, u.forward))
        (operator := fd.Operator([step], target=target))(time_M=4, dt=0.01)
        return np.array(u.data), operator.explain()

    (found, explanation), (expected, _) = field("hls"), field("cpu")
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert "sliding window" in explanation


def test_tiny_thresholds_give_other_designs_and_the_same_results():
    def mixed(a, b):
        far = a[:-3, :-4] + a[3:, 4:]
        return far, neighbours(neighbours(a)), a @ b

    args = sample(14, 17), sample(17, 15)
    usual = simulate(mixed, *args)
    with shrunk():
        assert simulate(mixed, *args)["b"] > usual["b"]  # It is read once for each row of tiles.
