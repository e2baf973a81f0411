"""The pool: its size, its life across a fork, and its races."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl

import headrace as hr
from headrace.runtime import blas, compilers, cores, threads, toolchain
from tests.support import sample
from tests.toolchain.support import has_openmp


@pytest.fixture(autouse=True)
def unsettled(monkeypatch):
    for name in [x for x in os.environ if "OMP" in x or x == "MPI_LOCALNRANKS"]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(threads, "_chosen", None)
    threads.unsettle()
    yield
    threads.unsettle()


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One of 64 cores, with the given files for its control groups."""

    def machine(groups="0::/", allowed=range(64), **files):
        (tmp_path / "cgroup").write_text(groups + "\n")
        for name, text in files.items():
            (path := tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")
        monkeypatch.setattr(cores, "_PROCESS", tmp_path)
        monkeypatch.setattr(cores, "_CONTROL_GROUPS", tmp_path / "groups")
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed), raising=False)

    return machine


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({}, 64),
        ({"allowed": {4, 5, 6}}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "5000 100000"}, 1),
        ({"groups": "0::/pod/box", "pod/cpu.max": "400000 100000", "pod/box/cpu.max": "max 1"}, 4),
        (
            {
                "groups": "4:memory:/x\n3:cpu,cpuacct:/docker/x",
                "cpu/cpu.cfs_quota_us": "200000",
                "cpu/cpu.cfs_period_us": "100000",
            },
            2,
        ),
        ({"groups": "3:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, 64),
    ],
)
def test_the_default_follows_affinity_and_quotas(machine, setup, expected):
    machine(**setup)
    assert hr.get_num_threads() == expected


@pytest.mark.parametrize(("allowed", "expected"), [(range(12), 3), (range(3), 3), (range(2), 2)])
def test_ranks_share_the_cores_of_their_job(machine, monkeypatch, allowed, expected):
    machine(allowed=allowed, **{"cpuset.cpus.effective": "0-9,11,40"})
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "4")
    assert hr.get_num_threads() == expected


@pytest.mark.parametrize(("text", "expected"), [("5,2", 5), (" 7 ", 7), ("0", 64), ("many", 64)])
def test_the_environment_comes_before_the_machine(machine, monkeypatch, text, expected):
    machine()
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert hr.get_num_threads() == expected


def test_setting_the_number(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    hr.set_num_threads(np.int64(3))
    assert hr.get_num_threads() == 3
    with threadpoolctl.threadpool_limits(1):
        assert hr.get_num_threads() == 1
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert hr.get_num_threads() == 3
    for bad, error in ((0, ValueError), (10**6, ValueError), (2.0, TypeError)):
        with pytest.raises(error):
            hr.set_num_threads(bad)
    assert hr.get_num_threads() == 3


def test_a_limit_that_has_ended_leaves_the_default(machine):
    machine()
    with threadpoolctl.threadpool_limits(2):
        assert hr.get_num_threads() == 2
    assert (hr.get_num_threads(), threads.asked()) == (64, None)


def test_a_limit_holds_for_its_own_thread_and_a_choice_for_all(machine):
    machine()
    with ThreadPoolExecutor(1) as other:
        with threadpoolctl.threadpool_limits(2):
            assert other.submit(hr.get_num_threads).result() == 64
        hr.set_num_threads(5)
        assert other.submit(hr.get_num_threads).result() == 5
    hr.set_num_threads(None)
    assert hr.get_num_threads() == 64


def test_python_can_end_while_other_threads_are_in_calls(run):
    program = """
        import threading, time

        @hr.jit
        def endless(a, steps):
            for _ in range(steps):
                a[1:] = np.sin(a[:-1]) + a.mean()

        endless(np.ones(400_000), 1)
        for _ in range(8):
            threading.Thread(target=endless, args=(np.ones(400_000), 10**9), daemon=True).start()
        time.sleep(0.3)
    """
    assert [run(program, OMP_NUM_THREADS="4") for _ in range(3)] == [""] * 3


def sums(a):
    return a.sum(), np.tanh(a).sum(axis=1), a.argmax()


def test_sums_are_the_same_on_any_number_of_threads():
    compiled, a, results = hr.jit(sums), sample(1500, 700), []
    for count in (1, 3, 64):
        hr.set_num_threads(count)
        results.append([np.asarray(x).tobytes() for x in compiled(a)])
    assert results[0] == results[1] == results[2]


needs_proc = pytest.mark.skipif(
    not Path("/proc/self/task").exists(), reason="it counts threads there"
)


@needs_proc
def test_blas_gets_no_more_callers_than_it_was_built_for(run):
    if not blas._setting().most_callers:
        pytest.skip("this BLAS states no limit")
    program = """
        import os
        from headrace.runtime import compilers, blas

        blas._setting().most_callers = 3
        a = np.random.default_rng(0).random((700, 700))
        before = len(os.listdir("/proc/self/task"))
        assert np.allclose(hr.jit(lambda a: a @ a.T[::-1].T)(a), a @ a.T[::-1].T)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run(program, OMP_NUM_THREADS="40", OPENBLAS_NUM_THREADS="1") == "2"


@needs_proc
def test_a_forked_child_starts_its_own_threads_and_a_limit_precedes_the_first_call(run):
    program = """
        import multiprocessing, os
        from threadpoolctl import threadpool_limits

        @hr.jit
        def total(a):
            return np.sin(a).sum()

        def new_threads(_):
            before = len(os.listdir("/proc/self/task"))
            total(np.ones(2_000_000))
            return len(os.listdir("/proc/self/task")) - before

        with threadpool_limits(2):
            print(new_threads(0))
        print(new_threads(0))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(*pool.map_async(new_threads, [0]).get(120))
    """
    assert run(program, OMP_NUM_THREADS="4", OPENBLAS_NUM_THREADS="1").split() == ["1", "2", "3"]


@needs_proc
def test_workers_have_all_allowed_cores_or_one_each(run):
    program = """
        import os, time

        hr.jit(lambda a: np.sin(a).sum())(np.ones(2_000_000))
        time.sleep(0.2)
        worker = max(map(int, os.listdir("/proc/self/task")), key=lambda x: x != os.getpid())
        print(len(os.sched_getaffinity(worker)))
    """
    variables = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    assert run(program, **variables) == str(len(os.sched_getaffinity(0)))
    assert run(program, **variables, OMP_PROC_BIND="true") == "1"


def test_native_code_that_uses_openmp_runs_on_its_threads():
    if not has_openmp():
        pytest.skip("this compiler has no OpenMP")

    @hr.program
    def team_sizes(out: hr.int64[200_000]):
        for i in hr.map[0:200_000]:
            with hr.tasklet(hr.Language.C, code_global="#include <omp.h>"):
                size >> out[i]  # noqa: F821
                """size = omp_get_num_threads();"""

    hr.set_num_threads(3)
    team_sizes(out := np.zeros(200_000, np.int64))
    assert (out == 3).all()


@pytest.fixture(scope="module")
def stress(tmp_path_factory):
    binary, source = tmp_path_factory.mktemp("pool") / "stress", Path(__file__).parent
    if (found := compilers.require()).is_zig:
        pytest.skip("needs a C compiler of the system's")
    compiler = [*found.command, "-fsanitize=thread", "-pthread", "-O1", "-g", "-o", binary]
    empty = b"int main(void) { return 0; }"
    # Older sanitizers cannot cope with the addresses that newer kernels choose at random.
    command = ["setarch", "-R", binary] if shutil.which("setarch") else [binary]
    tried = subprocess.run([*compiler, "-xc", "-"], input=empty, capture_output=True)
    if tried.returncode or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("ThreadSanitizer does not work here")
    subprocess.run([*compiler, f"-I{toolchain.INCLUDE}", source / "pool_stress.c"], check=True)
    return command


@pytest.mark.parametrize("spin", [0, 50_000])
@pytest.mark.parametrize("count", [1, 3, 64])
def test_the_pool_has_no_race(stress, count, spin):
    done = subprocess.run(
        [*stress, str(count), str(spin)], capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", f"{count - 1} workers\n")
