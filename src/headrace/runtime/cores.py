"""The cores that this process may use: by its affinity, its control groups and its MPI job."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_PROCESS, _CONTROL_GROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")
_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")  # Open MPI's, and MPICH's.


def allowed() -> set[int]:
    """A batch system or `taskset` may allow fewer than the machine has."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    found = os.sched_getaffinity(os.getpid())  # The main thread's, since a user may pin others.
    if any(map(os.environ.get, _BINDING)):  # Another library's OpenMP may have bound that thread.
        for task in _PROCESS.glob("task/*"):
            with contextlib.suppress(ProcessLookupError):
                found |= os.sched_getaffinity(int(task.name))
    return found


def quota() -> float:
    """The cores' worth of time that a container gives to all its processes together."""
    limits = (x.split() for x in _settings("", "cpu.max"))
    old_limits = zip(
        _settings("cpu", "cpu.cfs_quota_us"), _settings("cpu", "cpu.cfs_period_us"), strict=False
    )
    shares = (int(x) / int(period) for x, period in (*limits, *old_limits) if x.isdecimal())
    return min(shares, default=math.inf)


def own_share() -> int:
    """If `mpiexec` has started several ranks here, they share what the job has."""
    ranks = max(
        (int(x) for name in _LOCAL_RANKS if (x := os.environ.get(name, "")).isdecimal()), default=1
    )
    of_job = quota() if ranks <= 1 else min(quota(), _of_job()) // ranks
    return max(math.ceil(min(len(allowed()), of_job)), 1)


def _of_job() -> int:
    """A launcher may have bound this rank to a few of them."""
    lists = *_settings("", "cpuset.cpus.effective"), *_settings("cpuset", "cpuset.cpus")
    ranges = (x.partition("-") for x in lists[0].split(",") if x) if lists else ()
    return (
        sum(int(last or first) - int(first) + 1 for first, _, last in ranges) or os.cpu_count() or 1
    )


def _settings(controller: str, name: str) -> Iterator[str]:
    """That file of this process's control group, and of those above it.

    Version 2 has no name for its controller. A container sees its own group as the root.
    """
    lines: list[str] = []
    with contextlib.suppress(OSError):
        lines = (_PROCESS / "cgroup").read_text().splitlines()
    for _, controllers, path in (x.split(":", 2) for x in lines):
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents) if controller in controllers.split(",") else ():
            with contextlib.suppress(OSError):
                yield (_CONTROL_GROUPS / controller / folder / name).read_text().strip()
