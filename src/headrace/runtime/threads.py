"""How many threads compiled calls use, and the settings of the pool in `c/pool.h`."""

import ctypes
import functools
import operator
import os
import threading
import weakref
from typing import Any

import threadpoolctl

from headrace.runtime import cores

MOST_THREADS = 1024
_SPIN_NANOSECONDS = {"passive": 0, "": 300_000, "active": 100_000_000}


class _Settings(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("count", "spin_time", "is_bound", "is_forked")),
        ("main_thread", ctypes.c_ulong),
        ("cores", ctypes.c_ubyte * MOST_THREADS),
    )


class _Limit:
    """That of threadpoolctl on one Python thread, as OpenMP has it. It ends with its thread."""

    def __init__(self, count: int) -> None:
        self.count = count


SETTINGS = _Settings()
_chosen: int | None = None
_own = threading.local()
_limits: weakref.WeakSet[_Limit] = weakref.WeakSet()
_changing = threading.RLock()


def set_num_threads(count: int | None) -> None:
    """Sets the number of threads for all later compiled calls. None restores the default."""
    global _chosen
    if count is not None and not 1 <= (count := operator.index(count)) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {count}")
    with _changing:
        _chosen, _own.limit, SETTINGS.count = count, None, 0


def get_num_threads() -> int:
    """The number of threads that a compiled call uses, the caller's own included."""
    with _changing:
        default = _settled()
        # The binder reads this in place of asking, while it holds for every thread.
        SETTINGS.count = 0 if _limits else _chosen or default
        return _limit() or _chosen or default


def asked() -> int | None:
    """The number that the user has set, if any."""
    return _limit() or _chosen or _from_environment()


def _limit() -> int | None:
    limit: _Limit | None = getattr(_own, "limit", None)
    return limit.count if limit else None


def _from_environment() -> int | None:
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(text), MOST_THREADS) if text.isdecimal() and int(text) else None


@functools.cache
def _settled() -> int:
    """The default. It is read at its first use, since scripts set variables after imports."""
    policy = os.environ.get("OMP_WAIT_POLICY", "").strip().lower()
    SETTINGS.spin_time = _SPIN_NANOSECONDS.get(policy, _SPIN_NANOSECONDS[""])
    SETTINGS.is_bound = os.environ.get("OMP_PROC_BIND", "").strip().lower() not in ("", "false")
    SETTINGS.main_thread = threading.main_thread().ident
    mask = sum(1 << core for core in cores.allowed() if core < 8 * MOST_THREADS)
    SETTINGS.cores[:] = mask.to_bytes(MOST_THREADS, "little")
    return _from_environment() or min(cores.own_share(), MOST_THREADS)


def unsettle() -> None:
    """Has the next call read the environment again."""
    SETTINGS.count = 0
    _settled.cache_clear()


def _note_fork() -> None:
    """A worker process may yet be given its own cores."""
    _changing._at_fork_reinit()  # type: ignore[attr-defined]
    SETTINGS.is_forked = True
    unsettle()


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """threadpoolctl finds a pool by a loaded library. Ours may load only under its limit."""

    user_api, internal_api = "openmp", "headrace"
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: Any) -> None:
        """A limit ends by setting the old number, which is then no limit."""
        count = min(max(num_threads, 1), MOST_THREADS)
        with _changing:
            _own.limit, SETTINGS.count = None, 0
            if count != (_chosen or _settled()):
                _own.limit = _Limit(count)
                _limits.add(_own.limit)

    def get_version(self) -> None:
        return None


os.register_at_fork(after_in_child=_note_fork)
threadpoolctl.register(_Controller)
