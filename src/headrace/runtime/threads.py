"""How many threads compiled calls use, and the settings of the pool in `c/pool.h`."""

import ctypes
import operator
import os
from typing import Any

import threadpoolctl

from headrace.runtime import cores

MOST_THREADS = 1024
_SPIN_NANOSECONDS = {"passive": 0, "": 300_000, "active": 100_000_000}


class _Settings(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_int),  # 0 until `settle` has run.
        ("spin_time", ctypes.c_int),
        ("is_bound", ctypes.c_int),
        ("cores", ctypes.c_ubyte * MOST_THREADS),
    )


SETTINGS = _Settings()
_chosen: int | None = None


def set_num_threads(count: int) -> None:
    """Sets the number of threads for the compiled calls that start from now on, in any thread."""
    global _chosen
    if not 1 <= (count := operator.index(count)) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    _chosen = count
    settle()


def get_num_threads() -> int:
    """The number of threads that a compiled call uses, the caller's own included."""
    count: int = SETTINGS.count or settle()
    return count


def asked() -> int | None:
    """The number that the user has set, if any."""
    return _chosen or _from_environment()


def _from_environment() -> int | None:
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(text), MOST_THREADS) if text.isdecimal() and int(text) else None


def _default() -> int:
    return _from_environment() or min(cores.own_share(), MOST_THREADS)


def settle() -> int:
    """Reads the environment. That waits for the first call, since scripts set it after imports."""
    policy = os.environ.get("OMP_WAIT_POLICY", "").strip().lower()
    SETTINGS.spin_time = _SPIN_NANOSECONDS.get(policy, _SPIN_NANOSECONDS[""])
    SETTINGS.is_bound = os.environ.get("OMP_PROC_BIND", "").strip().lower() not in ("", "false")
    mask = sum(1 << core for core in cores.allowed() if core < 8 * MOST_THREADS)
    SETTINGS.cores[:] = mask.to_bytes(MOST_THREADS, "little")
    SETTINGS.count = count = _chosen or _default()
    return count


def _unsettle() -> None:
    """A worker process may yet be given its own cores."""
    SETTINGS.count = 0


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """threadpoolctl finds a pool by a loaded library. Ours may load only under its limit."""

    user_api, internal_api = "openmp", "headrace"
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return SETTINGS.count or _chosen or _default()

    def set_num_threads(self, num_threads: Any) -> None:
        """Each limit ends by setting the old number, which must not make a default a choice."""
        global _chosen
        if (count := min(max(num_threads, 1), MOST_THREADS)) != self.get_num_threads():
            _chosen = None if count == _default() else count
            settle()

    def get_version(self) -> None:
        return None


os.register_at_fork(after_in_child=_unsettle)
threadpoolctl.register(_Controller)
