"""MPI that the user has started, with less than full support for threads."""

import sys

import pytest

from tests.mpi.launching import mpiexec

SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
import numpy as np
import headrace as hr
from headrace.runtime.ranks.team import team_of

def total(a):
    return a.sum()

def outcome(call):
    try:
        return call()
    except RuntimeError as error:
        return str(error)

def on_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(outcome, call).result()

found = [outcome(lambda: hr.jit(total))]
level = getattr(MPI, sys.argv[1])
assert MPI.Init_thread(level) == level
team, rank = team_of(None), MPI.COMM_WORLD.rank
first, second = hr.jit(total), hr.jit(total, comm=MPI.COMM_WORLD.Dup())
found += team.state.threads, first(np.ones(99)), on_another_thread(lambda: first(np.ones(99)))
with team.together(lambda: "a long call"):
    found.append(on_another_thread(lambda: second(np.ones(99))))
MPI.Finalize()
found.append(outcome(lambda: first(np.ones(99))))
if not rank:
    print(*found, sep="\\n")
"""
MAIN_ONLY = "only the thread that started MPI"


@pytest.mark.parametrize(
    ("level", "threads", "from_another", "at_once"),
    [
        ("THREAD_SINGLE", "1", MAIN_ONLY, MAIN_ONLY),
        ("THREAD_FUNNELED", "2", MAIN_ONLY, MAIN_ONLY),
        ("THREAD_SERIALIZED", "2", "99.0", "another thread is in a call"),
        ("THREAD_MULTIPLE", "2", "99.0", "99.0"),
    ],
)
def test_each_level(tmp_path, level, threads, from_another, at_once):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = mpiexec(2, sys.executable, script, level, seconds=120, OMP_NUM_THREADS="2")
    assert done.returncode == 0, done.stderr
    wanted = "MPI has not been", threads, "99.0", from_another, at_once, "MPI has been finalized"
    for line, start in zip(done.stdout.splitlines(), wanted, strict=True):
        assert line.startswith(start)
    assert ("computes on one thread" in done.stderr) == (level == "THREAD_SINGLE")
