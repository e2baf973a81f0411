"""Explicit communication inside `per_rank` functions."""

import contextlib
import ctypes
import re
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import headrace as hr
from headrace.api import jobs
from headrace.mpi import messages as m
from headrace.runtime.ranks.team import block, team_of
from tests.files import VERSION_1
from tests.mpi.launching import ROOT, mpiexec, on_ranks


def place():
    return team_of(None).rank, team_of(None).size


@contextlib.contextmanager
def pieces_of(size):
    limit = ctypes.c_int64.in_dll(team_of(None)._library, "hr_ranks_longest_piece")
    before, limit.value = limit.value, size
    try:
        yield
    finally:
        limit.value = before


def values(rank, shape, dtype=np.float64):
    return (np.random.default_rng(rank).random(shape) * 9).astype(dtype)


def pass_right(a, tag):
    m.send(a, (m.rank() + 1) % m.size(), tag)


def ring(a, b, steps):
    for _ in range(steps):
        pass_right(a[::-1, 1], 7)
        pass_right(a[0] + 1, 2**40)
        pass_right(a[:0], 0)
        left = (m.rank() - 1) % m.size()
        m.receive(a[:0], left)
        m.receive(b, left, tag=2**40)
        m.receive(a[:, 1], source=left, tag=7)


@on_ranks(3)
def test_a_ring_of_strided_messages_is_matched_by_tag():
    (rank, size), run = place(), m.per_rank(ring)
    for rows, piece in (300, 1 << 30), (300, 1001), (200_000, 1 << 30):
        a, b = values(rank, (rows, 20)), np.zeros(20)
        expected = [values(k, (rows, 20)) for k in range(size)]
        for _ in range(2):
            sent = [(x[::-1, 1].copy(), x[0] + 1) for x in expected]
            for k, x in enumerate(expected):
                x[:, 1] = sent[k - 1][0]
        with pieces_of(piece):
            run(a, b, 2)
        assert np.array_equal(a, expected[rank]) and np.array_equal(b, sent[rank - 1][1])


def collectives(a, whole, part, gathered, traded, root):
    m.broadcast(a[:, ::2], root)
    m.scatter(whole.T, part, root)
    m.gather(part + part, gathered[::2], root)
    m.all_to_all(traded, traded)


@on_ranks(3)
def test_collectives_move_strided_arrays_whole_and_in_pieces():
    (rank, size), run = place(), m.per_rank(collectives)
    dtype = np.complex64
    for root, piece in (1, 1 << 30), (2, 20):
        a, part = values(rank, (4, 5), dtype), np.zeros((2, 7), dtype)
        whole, gathered = values(rank, (7, 2 * size), dtype), np.ones((4 * size, 7), dtype)
        traded, expected = values(rank, (size, 6), dtype), a.copy()
        with pieces_of(piece):
            run(a, whole, part, gathered, traded, root)
        expected[:, ::2], dealt = values(root, (4, 5), dtype)[:, ::2], values(root, (7, 6), dtype).T
        assert np.array_equal(a, expected) and np.array_equal(part, dealt[2 * rank : 2 * rank + 2])
        assert (gathered[::2] == (2 * dealt if rank == root else 1)).all()
        assert (gathered[1::2] == 1).all()
        assert np.array_equal(traded, [values(k, (size, 6), dtype)[rank] for k in range(size)])


OPS = np.add, np.multiply, np.minimum, np.maximum


def reductions(a, at_root, flags, half):
    for k, op in enumerate(OPS):
        m.allreduce(a[:, k], op)
    m.reduce(at_root, np.add, root=1)
    m.allreduce(flags, np.logical_or)
    return m.allreduce(m.rank() + 1, np.multiply), m.allreduce(half[0], np.add)


@on_ranks(3)
def test_reductions_follow_numpy_and_agree_in_every_bit():
    def data(rank, rows):
        a = values(rank, (rows, 4))
        a[rank : rank + 1] = np.nan
        return a

    (rank, size), run = place(), m.per_rank(reductions)
    for rows in 100, 4, 0:
        a, at_root, flags = data(rank, rows), values(rank, rows, np.int16), np.arange(5) == rank
        with pieces_of(100):
            numbers = run(a, at_root, flags, np.full(1, 0.5, np.float16))
        for k, op in enumerate(OPS):
            expected = op.reduce([data(x, rows)[:, k] for x in range(size)])
            assert np.array_equal(a[:, k], expected, equal_nan=True)
        terms = [values(k, rows, np.int16) for k in range(size)]
        assert np.array_equal(at_root, sum(terms) if rank == 1 else terms[rank])
        assert flags.tolist() == [True] * 3 + [False] * 2
        assert numbers == (6, 1.5) and type(numbers[1]) is np.float16
        assert len(set(team_of(None).comm.allgather(a.tobytes()))) == 1


LAYOUTS = (4, 1), ((2, 3), (2, 1)), (1, 3), (2, (2, 5)), ((3, 1), 1), (2, 2)


def through_layouts(parts, shape):
    for k, target in enumerate(LAYOUTS[1:]):
        m.redistribute(parts[k], parts[k + 1], shape, LAYOUTS[k], target)


def part_of(whole, layout, rank):
    grid = [x if isinstance(x, int) else x[0] for x in layout]
    if rank >= np.prod(grid):
        return np.empty((0, 0), whole.dtype)
    indices = [
        np.arange(*block(n, k, cut))
        if isinstance(cut, int)
        else np.flatnonzero(np.arange(n) // cut[1] % cut[0] == k)
        for n, k, cut in zip(whole.shape, np.unravel_index(rank, grid), layout, strict=True)
    ]
    return whole[np.ix_(*indices)]


@on_ranks(4)
def test_redistribution_gives_each_rank_its_part_of_any_shape():
    (rank, _), run, random = place(), m.per_rank(through_layouts), np.random.default_rng(0)
    for shape in [(0, 5), (1, 1), (2, 3), *random.integers(1, 40, (30, 2)).tolist()]:
        whole = random.random(shape, np.float32)
        expected = [part_of(whole, layout, rank) for layout in LAYOUTS]
        parts = (expected[0], *map(np.zeros_like, expected[1:]))
        with pieces_of(int(random.choice([30, 1 << 30]))):
            run(parts, tuple(shape))
        assert all(map(np.array_equal, parts, expected))
    with pytest.raises(ValueError, match=r"gives rank \d the shape \[\d+, \d+\], but its array"):
        run(parts, (shape[0] + 1, shape[1]))


SEND, RECEIVE, RECEIVE_INTEGERS, BROADCAST, SUM, MAX, SCATTER, TRADE, MOVE, FAIL, FLOOD = range(11)


def obey(orders, a, integers):
    for what, peer, count in orders:
        if what == SEND:
            m.send(a[:count], peer)
        elif what == RECEIVE:
            m.receive(a[:count], peer)
        elif what == RECEIVE_INTEGERS:
            m.receive(integers[:count], peer, tag=count - 3)
        elif what == BROADCAST:
            m.broadcast(a[:count], peer)
        elif what == SUM:
            m.allreduce(a[:count], np.add)
        elif what == MAX:
            m.allreduce(a[:count], np.maximum)
        elif what == SCATTER:
            m.scatter(a[:6], a[6 : 6 + count], peer)
        elif what == TRADE:
            m.all_to_all(a[:count], a[:count])
        elif what == MOVE:
            m.redistribute(a[:count], a[:count], (9,), (4,), (3,))
        elif what == FAIL:
            a[count] = 0
        while what == FLOOD:
            m.send(a[:count], peer)


LARGE = 100_000
FAULTS = [  # The orders of each rank, the error, and its text.
    ([(FAIL, 0, LARGE)], [(RECEIVE, 0, 3)], [(SUM, 0, 3)], IndexError, "out of bounds"),
    ([(FLOOD, 1, 3)], [(FAIL, 0, LARGE)], [(SEND, 1, LARGE)], IndexError, "out of bounds"),
    ([(SEND, 3, 1)], [], [], ValueError, "rank 0 calls send with to=3, but the ranks are 0 to 2"),
    ([], [(RECEIVE, -1, 1)], [], ValueError, "receive with source=-1"),
    ([], [(RECEIVE_INTEGERS, 0, 1)], [], ValueError, "a tag cannot be negative"),
    (*[[(BROADCAST, 2**32, 1)]] * 3, ValueError, "broadcast with root=4294967296"),
    ([(SEND, 1, 4)], [(RECEIVE, 0, 3)], [], ValueError, "sent 4 float64 .* receives 3 float64"),
    ([(SEND, 1, 3)], [(RECEIVE_INTEGERS, 0, 3)], [], ValueError, "3 float64 .* receives 3 int64"),
    (*[[(SUM, 0, n)] for n in (3, 3, 4)], ValueError, "of 3 float64 .* rank 2 at .* 4 float64"),
    (*[[(x, 0, 3)] for x in (SUM, MAX, SUM)], ValueError, "by add, but rank 1 .* by maximum"),
    (*[[(BROADCAST, k, 3)] for k in range(3)], ValueError, "root 0, but rank 1 .* root 1"),
    (*[[(x, 0, 3)] for x in (TRADE, SUM, SUM)], ValueError, "at all_to_all .* 1 at allreduce"),
    ([(SUM, 0, 3)], [(SUM, 0, 3)], [], ValueError, "rank 2 at the end of the call"),
    (*[[(SCATTER, 1, 3)]] * 3, ValueError, "3 parts of 3 elements on rank 1, .* has 6"),
    (*[[(TRADE, 0, 4)]] * 3, ValueError, "one size that 3 divides"),
    (*[[(MOVE, 0, 3)]] * 3, ValueError, "source layout of redistribute needs 4 ranks"),
    ([(RECEIVE, 2, 3)], [], [], RuntimeError, "from rank 2, which has reached the end of the call"),
    ([(RECEIVE, 1, 3)], [(SUM, 0, 3)], [(SUM, 0, 3)], RuntimeError, "has reached allreduce"),
    ([(SEND, 1, 4)], [(RECEIVE_INTEGERS, 0, 4)], [], RuntimeError, "tag 1 from rank 0, which"),
    (*[[(RECEIVE, k, 3)] for k in (1, 2, 0)], RuntimeError, "deadlock.*rank 1 waits for rank 2"),
    ([(RECEIVE, 1, 3)], [(RECEIVE, 1, 3)], [], RuntimeError, "deadlock: rank 1 waits for rank 1"),
    ([], [], [(SEND, 0, LARGE)], RuntimeError, "2 sent 100000 float64 .* rank 0, which never"),
]


@on_ranks(3)
def test_each_fault_is_raised_on_all_ranks_and_the_next_call_works():
    (rank, size), compiled = place(), m.per_rank(obey)

    def run(orders):
        a, padded = np.full(LARGE, rank + 1.0), [*orders, *[(-1, 0, 0)] * 3][:3]
        compiled(np.array(padded), a, np.zeros(LARGE, np.int64))
        return a[:3].tolist()

    for *orders, error, text in FAULTS:
        with pytest.raises(error, match=text):
            run(orders[rank])
        sound = (SEND, (rank + 1) % size, 2), (RECEIVE, (rank - 1) % size, 2), (MAX, 0, 1)
        assert run(sound) == [3, (rank - 1) % size + 1, rank + 1]


@on_ranks(3)
def test_a_slow_sender_is_no_deadlock():
    pause = hr.callback(time.sleep)

    @m.per_rank
    def chain(a):
        if m.rank():
            m.receive(a, m.rank() - 1)
        else:
            pause(0.3)
        if m.rank() < m.size() - 1:
            m.send(a + 1, m.rank() + 1)

    chain(a := np.zeros(1))
    assert a[0] == place()[0]
    assert hr.jit(lambda x: (x + 1).sum())(np.ones(100_000)) == 200_000  # No query is left over.


def every_node(a, b):
    """For 2 ranks, with four elements in each array."""
    m.send(a, 1 - m.rank())
    m.receive(b, 1 - m.rank())
    m.all_to_all(b, a)
    m.redistribute(a, b, (4 * m.size(),), (2,), ((2, 1),))
    m.reduce(b, np.add, 1)
    m.scatter(b, a[:2], 1)
    m.gather(a[:2], b)
    m.broadcast(b[::-1])
    return m.allreduce(b[0], np.add)


@on_ranks(2)
def test_graphs_run_as_they_stand_and_from_files():
    def outcome(function):
        a, b = np.arange(4.0) + 10 * place()[0], np.zeros(4)
        return function(a, b), b.tolist()

    expected = 42, [21, 1, 25, 5]
    sdfg = m.per_rank(every_node).to_sdfg(np.zeros(4), np.zeros(4))
    assert outcome(sdfg) == expected
    for name in "messages", "message_calls":
        loaded = hr.SDFG.from_file(VERSION_1 / f"{name}.sdfg")
        assert outcome(m.per_rank(lambda a, b, graph=loaded: graph(a, b))) == expected
    with pytest.raises(hr.CompileError, match="per_rank"):
        outcome(hr.jit(every_node))  # Whose work the ranks would divide.


@on_ranks(2)
def test_a_graph_that_communicates_cannot_be_called_in_a_map():
    inner = hr.jit(lambda a: m.send(a, 0)).to_sdfg(np.zeros(3))

    @m.per_rank
    def in_map(a):
        for _ in hr.map[0:100]:
            inner(a)

    with pytest.raises(hr.CompileError, match="iterations of a map have no order"):
        in_map(np.zeros(3))


@on_ranks(2)
def test_a_communicator_may_have_one_rank():
    def alone(a):
        pass_right(a + 1, 0)
        m.receive(a, 0)
        return m.size(), m.allreduce(a[0], np.add)

    comm = team_of(None).comm.Split(place()[0])
    assert m.per_rank(comm=comm)(alone)(np.ones(1)) == (1, 2)


@on_ranks(3)
def test_rank_0_compiles_for_all_whose_arguments_fit():
    rank, run = place()[0], m.per_rank(lambda a: m.allreduce(float(a.sum()), np.add))
    with mock.patch.object(jobs, "Job", wraps=jobs.Job) as made:
        assert run(np.ones(3 + rank, np.int8 if rank == 2 else np.float64)) == 12
    assert made.call_count == (rank != 1)


@on_ranks(2)
def test_a_callback_cannot_start_another_call_of_the_ranks():
    inner = m.per_rank(lambda: 1)
    marked = hr.callback(lambda: inner())

    @m.per_rank
    def outer():
        marked()

    with pytest.raises(ValueError, match="cannot start another call"):
        outer()
    assert inner() == 1


def test_nodes_are_printed_and_saved(tmp_path):
    sdfg = hr.jit(every_node).to_sdfg(np.zeros(4), np.zeros(4))
    assert re.findall(r"(\w+)@", re.sub(r"OwnRank@|RankCount@", "", str(sdfg))) == [
        *("Send", "Receive", "AllToAll", "Redistribute", "ReduceToRoot"),
        *("Scatter", "Gather", "Broadcast", "AllReduce"),
    ]
    for _ in range(2):
        sdfg.save(tmp_path / "saved.sdfg")
        loaded = hr.SDFG.from_file(tmp_path / "saved.sdfg")
        assert str(loaded) == str(sdfg)
        with pytest.raises(hr.CompileError, match=r"Decorate it.*per_rank"):
            loaded.compile()
        sdfg.optimize()


def test_the_optimizer_keeps_each_message_in_its_place():
    def repeats(a):
        unused = np.empty(3)
        for _ in range(len(a)):
            m.send(a[:1], 0)
            m.receive(unused, 0)
            m.send(a[:1], 0)

    text = str(hr.jit(repeats).to_sdfg(np.zeros(100)).optimize())
    assert re.findall(r"loop|map|(?<=hr_mpi_)\w+", text) == ["loop", "send", "receive", "send"]


def test_misplaced_calls_say_what_to_do():
    def in_map(a):
        for i in hr.map[0 : len(a)]:
            m.send(a[i], 0)

    with pytest.raises(hr.CompileError, match=r"(?s)cannot communicate.*Use a loop"):
        hr.jit(in_map)(np.zeros(3))
    with pytest.raises(hr.CompileError, match=r"Use one of np\.add"):
        hr.jit(lambda a: m.allreduce(a, np.subtract))(np.zeros(3))
    with pytest.raises(RuntimeError, match=r"send works only in compiled code.*per_rank"):
        m.send(np.zeros(3), 0)


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda a: m.receive(1.0, 0), TypeError, "fills an array in place, but got float"),
        (lambda a: m.send(a, 0.5), TypeError, "cannot be interpreted as an integer"),
        (lambda a: m.gather(a > 0, a), TypeError, "one dtype, not bool and float64"),
        (lambda a: m.allreduce(a, np.bitwise_or), TypeError, "does not combine two float64"),
        (lambda a: m.redistribute(a, a, (3,), (0,), (1,)), ValueError, "cannot cut an axis"),
        (lambda a: m.redistribute(a, a, (3,), (1, 1), (1,)), ValueError, "each of 1 axes"),
    ],
)
def test_bad_arguments_are_named(function, error, text):
    with pytest.raises(error, match=text):
        hr.jit(function)(np.zeros(3))


def test_the_manual_runs_and_lists_each_name():
    page = (ROOT / "docs" / "mpi-messages.md").read_text()
    assert sorted(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE)) == m.__all__
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "heat.py")).write_text(
            re.search(r"(?s)```python\n(.*?)```", page)[1]
        )
        done = mpiexec(2, sys.executable, script, seconds=60)
    assert done.stdout == "heat: 2.0\n", done.stderr
