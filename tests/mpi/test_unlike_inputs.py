"""What differs between ranks raises on all, unless it cannot change the call's effect."""

import numpy as np
import pytest

import headrace as hr
from headrace import fd, mpi
from headrace.runtime.ranks.team import team_of
from tests.mpi.launching import on_ranks
from tests.support import assert_same, sample

N = 14


def refused(call, *args, match="the ranks disagree"):
    with pytest.raises(ValueError, match=match):
        call(*args)


def is_last():
    return team_of(None).rank == team_of(None).size - 1


def double(a):
    a *= 2


@on_ranks(3)
def test_one_bit_in_any_layout_and_nothing_is_written():
    compiled = hr.jit(double)
    for a in (
        sample(20, 15),
        sample(20, 15).T,
        sample(20, 30)[::-1, 1::2],
        sample(500, 700),  # It is summed in parts.
        np.ones(5001, np.uint8),
    ):
        for place in (0, a.size // 2, a.size - 1):
            compiled(a)
            at = np.unravel_index(place, a.shape)
            a.view(f"u{a.itemsize}")[at] ^= is_last()
            before = a.copy()
            refused(compiled, a, match="a differs between rank 0 and rank 2")
            assert_same(a, before, 0)
            a.view(f"u{a.itemsize}")[at] ^= is_last()
    refused(compiled, sample(20, 15)[:: -1 if is_last() else 1].copy())


def scaled(a, x):
    return a * x


@on_ranks(3)
def test_strides_gaps_and_padding_may_differ():
    rank, compiled = team_of(None).rank, hr.jit(scaled)
    spaced = np.full((20, 30 * (rank + 2)), float(rank))[:, :: rank + 2]
    spaced[...] = sample(20, 30)
    assert_same(compiled(spaced, 2.0), spaced * 2)
    a, x = np.arange(20, dtype=np.clongdouble), np.clongdouble(2)
    if np.finfo(np.longdouble).nmant == 63:
        a.view(np.uint8).reshape(-1, 16)[:, 10:] = rank
    assert_same(compiled(a, x), a * x)
    for other in (2 * x, -x, x + 1j):
        refused(compiled, a, other if is_last() else x)
    a[-1] += 1j * is_last()
    refused(compiled, a, x)


TABLE, GAIN = np.ones(N), 1.0


@on_ranks(3)
def test_globals_closures_and_arrays_beside_distributed_ones():
    global GAIN
    weights, small = np.ones(N), np.ones(())
    compiled = hr.jit(lambda a: a * TABLE * weights * small * GAIN)
    spread = mpi.from_local(np.full(mpi.zeros(N).local.shape, team_of(None).rank + 1.0), N)
    for name, array in (("TABLE", TABLE), ("weights", weights), ("small", small)):
        assert_same(compiled(spread).local, spread.local)
        array += is_last()
        refused(compiled, spread, match=f"{name} differs")
        array -= is_last()
    GAIN += is_last()
    refused(compiled, spread)


def whole(out, a):
    out[:] = a + 1
    out *= out


def interior(out, a):
    out[1:-1, 1:-1] = a[2:, 1:-1] - a[:-2, 1:-1]
    return out[1:-1, 1:-1].sum()


def interleaved(out, a):
    out[::2] = a[::2]
    out[1::2] = -a[1::2]


def every_third(out, a):
    out[:-3:3] = a[:-3:3]


def recurrence(out, a):
    out[0] = a[0]
    for t in range(1, len(out)):
        out[t] = out[t - 1] + a[t]


def from_a_first_row(out, a):
    for t in range(len(out) - 1):
        out[t + 1] = 0.5 * out[t]


def looking_ahead(out, a):
    for t in range(len(out) - 1):
        out[t] = out[t + 1] + a[t]


def symmetric(out, a):
    for i in range(len(a)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = a[i, j]


def either_way(out, a):
    for i in range(len(a)):
        if a[i, 0] > 0.5:
            out[i] = a[i]
        else:
            out[i] = 0


def masked(out, a):
    out[a > 0.5] = 0


def product(out, a):
    np.matmul(a, a, out=out)


def added_product(out, a):
    out += a @ a


def flat(out, a):
    out.reshape(-1)[N:] = a.reshape(-1)[N:]


def workspace(out, a):
    while a.max() > 0.1:
        out[1:] = a[1:] + a[:-1]
        a[1:] = 0.1 * out[1:]
        a[0] = 0


def one_row(out, a):
    return out[len(a) // 2] * 2


def early_return(out, a):
    out[::2] = 1
    if a[0, 0] >= 0:
        return
    out[1::2] = 2


def check_each_row(function, harmless):
    """Rows of `out` differ. Each rank must get NumPy's answer, or an error and its own data."""
    compiled, passed = hr.jit(function), []
    for row in range(N):
        given, expected = ([sample(N, N, seed=1), sample(N, N)] for _ in range(2))
        for out, _ in (given, expected):
            out[row] += team_of(None).rank
        try:
            result = compiled(*given)
        except ValueError as error:
            assert "out differs" in str(error)
        else:
            passed.append(row)
            assert_same(result, function(*expected))
        assert_same(given, expected)
    assert passed == [*harmless], function.__name__


@on_ranks(3)
def test_values_that_are_overwritten_or_unused_may_differ():
    for function in (whole, interior, interleaved, recurrence, symmetric, either_way, product):
        check_each_row(function, range(N))
    check_each_row(flat, range(N))
    check_each_row(workspace, range(N))


@on_ranks(3)
def test_values_that_would_be_read_or_replaced_may_not():
    check_each_row(every_third, [0, 3, 6, 9, 12, 13])
    check_each_row(from_a_first_row, range(1, N))
    check_each_row(looking_ahead, [0])
    check_each_row(one_row, [x for x in range(N) if x != N // 2])
    check_each_row(early_return, range(0, N, 2))
    for function in (masked, added_product):
        check_each_row(function, [])


@hr.callback(returns=hr.float64)
def draw(spread):
    return 1.0 + spread * team_of(None).rank


def drawn(a, spread):
    a *= draw(spread)


@on_ranks(3)
def test_what_a_callback_returns():
    compiled, a = hr.jit(drawn), np.ones(30)
    compiled(a, 0)
    refused(compiled, a, 1, match="what the callback in line .* differs")
    assert (a == 1).all()


@on_ranks(3)
def test_finite_differences():
    grid = fd.Grid((12, 12), dtype=np.float64)
    u, c = fd.TimeFunction(name="u", grid=grid), fd.Constant(name="c", value=1.0)
    source = fd.SparseTimeFunction(name="s", grid=grid, nt=3, coordinates=[[0.5, 0.5]])
    depth = fd.Function(name="k", grid=grid, dimensions=grid.dimensions[:1], shape=(12,))
    equations = [fd.Eq(u.forward, c * u + depth), *source.inject(u.forward, source)]
    operator = fd.Operator(equations)
    source.data[:] = 1
    for name, data in (("s", source.data), ("s_coords", source.coordinates.data)):
        data += 0.25 * is_last()
        refused(operator.apply, match=f"{name} differs")
        data -= 0.25 * is_last()
    c.data = 1.0 + is_last()
    refused(operator.apply)
    c.data = 1.0
    refused(fd.Operator(equations, subs={c: 2.0 + is_last()}).apply)
    assert not fd.norm(u)
    operator.apply()
    assert fd.norm(u)
    other = fd.Grid((12, 12), topology=(1, 3) if is_last() else (3, 1))
    refused(np.array, fd.Function(name="f", grid=other).data)
