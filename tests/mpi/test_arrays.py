"""Distributed arrays: moving them, multiplying them, and passing them to compiled functions."""

import itertools
import mmap
import re
import sys
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as hr
from headrace import mpi
from headrace.mpi import exchange
from tests.mpi.launching import ROOT, mpiexec, on_ranks

DTYPES = ["?", "i1", ">i4", "f2", "f8", "c16", "U3", "M8[s]", "i1,f8"]
MATRICES = [("block", None), (None, "block"), ("block", "block"), (2, 3), (1, None)]


def world():
    from mpi4py import MPI

    return MPI.COMM_WORLD


def placement(rng, ndim):
    count, left, shape = rng.integers(1, ndim + 1), world().size, []
    for _ in range(count - 1):
        shape.append(int(rng.choice([n for n in range(1, left + 1) if left % n == 0])))
        left //= shape[-1]
    axes, kinds = rng.permutation(ndim)[:count], ["block", "block", 1, 2, 3, 8]
    distribution = [kinds[rng.integers(6)] if d in axes else None for d in range(ndim)]
    return {"grid": mpi.ProcessGrid((*shape, left)), "distribution": distribution}


def random_array(rng):
    """With any strides."""
    shape = rng.choice([0, 1, 2, 3, 5, 8, 13, 29, 30, 47], rng.integers(1, 4))
    values = rng.integers(-99, 99, shape).astype(DTYPES[rng.integers(len(DTYPES))])
    return [values, values.T, values[::-1], values[..., ::-2]][rng.integers(4)]


def assert_holds(array, whole):
    assert (array.shape, array.dtype) == (whole.shape, whole.dtype)
    assert array.local.flags.c_contiguous
    assert_array_equal(array.local, whole[array.indices], strict=True)


def check_redistributions(seed, count):
    rng, comm = np.random.default_rng(seed), world()
    for _ in range(count):
        whole, root = random_array(rng), rng.integers(comm.size)
        given = whole if comm.rank == root else None
        first = mpi.scatter(given, root=root, **placement(rng, whole.ndim))
        second = mpi.redistribute(first, **placement(rng, whole.ndim))
        everywhere, on_root = mpi.gather(second), mpi.gather(first, root=root)
        assert comm.allreduce(second.local.size) == whole.size
        assert_holds(first, whole)
        assert_holds(second, whole)
        assert_array_equal(everywhere, whole, strict=True)
        assert on_root is None if given is None else np.array_equal(on_root, whole)


@on_ranks(1, 3, 4)
def test_redistribution_keeps_every_element():
    check_redistributions(seed=1, count=80)


@on_ranks(3)
def test_strides_that_are_negative_or_zero_or_overlap():
    for dtype, strides in itertools.product("bh", itertools.product(range(-2, 3), repeat=2)):
        middle = np.arange(120, dtype=dtype)[60:]
        whole = np.lib.stride_tricks.as_strided(middle, (13, 7), strides)
        for distribution in MATRICES:
            assert_holds(mpi.scatter(whole, distribution=distribution), whole)


@on_ranks(3)
def test_long_messages_are_split():
    sizes, make = [], exchange._datatype

    def noted(*args):
        sizes.append((made := make(*args)).size)
        return made

    with mock.patch.multiple(exchange, LONGEST_MESSAGE=500, _datatype=noted):
        check_redistributions(seed=2, count=25)
    assert 250 < max(sizes) <= 500


@on_ranks(4)
def test_grids_and_defaults():
    rank, grid = world().rank, mpi.ProcessGrid((-1, -1))
    assert (grid.shape, grid.coords) == ((2, 2), divmod(rank, 2))
    assert mpi.ProcessGrid().shape == (4,) and mpi.ProcessGrid((1, -1)).shape == (1, 4)
    a = mpi.zeros((5, 7, 2), np.int32, grid=grid)
    assert a.distribution == ("block", "block", None) and not a.local.any()
    assert a.local.shape == ([2, 3][rank // 2], [3, 4][rank % 2], 2)
    assert mpi.zeros((5, 7), distribution=(2, 2)).grid == grid
    tall = mpi.zeros((5, 7), grid=mpi.ProcessGrid((4, 1)))
    assert mpi.redistribute(tall, distribution=(2, 2)).grid.shape == (4, 1)
    assert mpi.redistribute(tall, distribution=(None, 2)).grid.shape == (4,)


@on_ranks(3)
def test_arrays_from_local_parts():
    rank = world().rank
    a = mpi.from_local(np.full([4, 3, 2][rank], rank), 9, distribution=2)
    a.local += 10 * a.indices[0]
    assert mpi.gather(a).tolist() == [0, 10, 21, 31, 42, 52, 60, 70, 81]


@on_ranks(4)
def test_each_communicator_has_its_own_arrays():
    half = world().Split(color := world().rank % 2)
    whole = np.arange(7.0 + color)
    a = mpi.scatter(whole, grid=mpi.ProcessGrid(comm=half), distribution=2)
    assert_holds(scaled(a, 2.0), whole * 2 + 1)
    with pytest.raises(ValueError, match="own communicator"):
        mpi.redistribute(a, grid=mpi.ProcessGrid())


@on_ranks(1, 3, 4)
def test_matrix_products():
    rng = np.random.default_rng(3)
    for _ in range(25):
        m, k, n = rng.choice([0, 1, 2, 7, 20, 33], 3)
        a, b = (
            rng.integers(-9, 9, shape).astype(rng.choice(["?", "i1", "f2", "f4", ">f8", "c16"]))
            for shape in ((m, k), (k, n))
        )
        left, right = (mpi.scatter(x, **placement(rng, 2)) for x in (a, b))
        assert_holds(c := left @ right, a @ b)
        assert (c.grid, c.distribution) == (left.grid, left.distribution)


@on_ranks(4)
def test_a_product_never_holds_a_whole_operand():
    for kinds in MATRICES:
        a, b = (mpi.zeros(x, distribution=kinds) for x in ((48, 4000), (4000, 48)))
        tracemalloc.start()
        mpi.matmul(a, b)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 48 * 4000 * 8 / 2


@hr.jit
def scaled(x, factor):
    return factor * x + 1


@hr.jit
def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return u


@hr.jit
def summary(a, b, weights):
    weights += 1
    return a.sum(), a.max(axis=0), a @ b, {"rows": [(a * weights).sum(axis=1)]}, weights[1:]


@hr.jit
def added(out, pair):
    out += pair[0] * pair[1]
    total = out + 1
    return total, total, out.T[1:], pair[0]


@hr.jit
def picked(a, k):
    return a[k]


@hr.jit
def running(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1] / 2


@on_ranks(1, 3, 4)
def test_a_stencil_in_a_time_loop():
    rng = np.random.default_rng(4)
    for kinds, shape in itertools.product(MATRICES, [(23, 17), (3, 40)]):
        u = mpi.scatter(whole := rng.random(shape), distribution=kinds)
        view = u.local
        assert heat(heat(u, 3), steps=2) is u
        assert_allclose(view, heat.__wrapped__(whole, 5)[u.indices], rtol=1e-13)


@on_ranks(3, 4)
def test_maps_give_distributed_arrays():
    for size, kind, dtype in itertools.product([0, 2, 50], ["block", 3], ["<f8", ">f8"]):
        a = mpi.scatter((whole := np.arange(size, dtype=dtype)), distribution=kind)
        assert_holds(scaled(a, 3.0), whole * 3 + 1)
        assert_holds(a, whole)
    assert_holds(hr.jit(lambda pair: pair[1])([1, a]), whole)


@on_ranks(4)
def test_reductions_and_products():
    rng = np.random.default_rng(5)
    for kinds in MATRICES:
        a, b, weights = rng.random((70, 50)), rng.random((50, 60)), np.ones(50)
        parts = [mpi.scatter(x, distribution=kinds) for x in (a, b)]
        total, peaks, product, named, view = summary(*parts, weights)
        assert_allclose(total, a.sum())
        assert_holds(peaks, a.max(axis=0))
        assert_allclose(mpi.gather(product), a @ b)
        assert_allclose(mpi.gather(named["rows"][0]), 2 * a.sum(axis=1))
        assert view.base is weights and (weights == 2).all()


@on_ranks(4)
def test_arrays_that_are_passed_or_returned_twice():
    for kinds in MATRICES:
        whole = np.arange(35.0).reshape(5, 7)
        a, b = mpi.scatter(whole, distribution=kinds), mpi.scatter(whole + 1)
        first, second, view, same = added(a, (a, b))
        whole += whole * (whole + 1)
        assert first is second and same is a
        for array, expected in ((a, whole), (first, whole + 1), (view, whole.T[1:])):
            assert_holds(array, expected)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@on_ranks(4)
def test_a_rank_keeps_only_its_part_after_a_call_that_gathers():
    running(mpi.zeros(1000))
    before, a = resident_bytes(), mpi.zeros(1 << 23)
    a.local = 1
    running(a)
    assert resident_bytes() - before < 0.6 * 8 * a.shape[0]
    assert a.local[0] == (2 if world().rank else 1) and a.local[-1] == 2


@on_ranks(3)
def test_an_error_in_a_call_is_raised_on_all_ranks():
    a = mpi.scatter(np.arange(9.0), distribution=1)
    with pytest.raises(IndexError):
        picked(a, 9)
    assert picked(a, 8) == 8
    with pytest.raises(ValueError, match="its local part"):
        scaled(a, a.local)
    b = mpi.zeros(9)
    with pytest.raises(ValueError, match="ranks disagree"):
        picked(a if world().rank else b, 0)
    other = mpi.zeros(9, grid=mpi.ProcessGrid(comm=world().Dup()))
    with pytest.raises(ValueError, match="one communicator"):
        scaled(a, other)


@on_ranks(3)
def test_where_the_compiler_cannot_take_a_distributed_array():
    a = mpi.zeros(9)
    for call in (
        lambda: scaled.source(a, 2.0),
        lambda: scaled.to_sdfg(a, 2.0),
        hr.jit(lambda: a.local.sum()),
    ):
        with pytest.raises(hr.CompileError, match="is a distributed array"):
            call()


@on_ranks(3)
def test_ranks_that_disagree():
    odd = world().rank == 1
    a, b = mpi.zeros((4, 4)), mpi.zeros((4, 4), "f4")
    for call in (
        lambda: mpi.ProcessGrid((1, 3) if odd else (3, 1)),
        lambda: mpi.zeros(5 + odd),
        lambda: mpi.zeros(5, "f4" if odd else "f8"),
        lambda: mpi.from_local(np.zeros(1, "i8" if odd else "f8"), 3),
        lambda: mpi.scatter(np.zeros(5 + odd)),
        lambda: mpi.scatter(np.zeros(5), root=odd),
        lambda: mpi.scatter(np.zeros(5), distribution=1 + odd),
        lambda: mpi.gather(b if odd else a),
        lambda: mpi.gather(a, root=0 if odd else None),
        lambda: mpi.redistribute(a, distribution=(1 + odd, None)),
        lambda: mpi.gather(a) if odd else mpi.redistribute(a),
        lambda: a @ (b if odd else a),
    ):
        with pytest.raises(ValueError, match="ranks disagree"):
            call()
    assert not mpi.gather(a @ b).any()


@on_ranks(3)
def test_bad_input_on_one_rank_is_raised_on_all():
    odd, a, plain = world().rank == 1, mpi.zeros((4, 5)), np.zeros((4, 5))
    square, flat = mpi.zeros((5, 5)), mpi.ProcessGrid((3, 1))
    for error, text, function, good, bad in (
        (ValueError, "does not fit 3 ranks", mpi.ProcessGrid, 3, (2, -1)),
        (ValueError, "positive extents", mpi.ProcessGrid, 3, (0, 3)),
        (TypeError, "tuple of integers", mpi.zeros, 3, 2.5),
        (ValueError, "negative extent", mpi.zeros, 3, -1),
        (ValueError, "needs axes", mpi.zeros, 3, ()),
        (TypeError, "dtype object", lambda x: mpi.zeros(3, x), float, object),
        (ValueError, "not by 'cyclic'", lambda x: mpi.zeros(3, distribution=x), 1, "cyclic"),
        (ValueError, "not by 0", lambda x: mpi.zeros(3, distribution=x), 1, 0),
        (ValueError, "one entry for each", lambda x: mpi.zeros(3, distribution=x), 1, (1, 1)),
        (ValueError, "distributes no axis", lambda x: mpi.zeros(3, distribution=x), 1, [None]),
        (ValueError, "needs 2 distributed", lambda x: mpi.zeros(3, grid=x), None, flat),
        (ValueError, r"shape \(1,\), not \(2,\)", lambda x: mpi.from_local(x, 3), [0], [0, 0]),
        (TypeError, "its root", lambda x: mpi.scatter(x, root=1), plain, None),
        (ValueError, "from 0 to 2", lambda x: mpi.gather(a, root=x), 0, 3),
        (ValueError, r"\(m, k\) and \(k, n\)", lambda x: a @ x, square, a),
        (TypeError, "not ndarray", lambda x: x @ square, a, plain),
    ):
        with pytest.raises(error, match=text):
            function(bad if odd else good)
    with pytest.raises(TypeError, match=r"mpi\.gather"):
        np.asarray(a)
    assert not mpi.gather(a).any()


def test_the_manual(tmp_path):
    page = (ROOT / "docs" / "mpi-arrays.md").read_text()
    members = (x for kind in (mpi.Array, mpi.ProcessGrid) for x in vars(kind) if x[0] != "_")
    assert [x for x in members if f"`{x}`" not in page] == []
    (script := tmp_path / "page.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    done = mpiexec(2, sys.executable, script, seconds=60, HEADRACE_MPI="0")
    assert (done.returncode, done.stdout) == (0, "(400, 300) True\n"), done.stderr
