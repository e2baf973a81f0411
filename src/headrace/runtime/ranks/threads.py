"""Keeps to what MPI allows of threads. The user may have started it, at any level."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterator

from headrace.runtime.ranks import native

_in_mpi = threading.RLock()


@functools.cache
def _level() -> int:
    level: int = native.mpi().Query_thread()
    return level


def allowed(wanted: int) -> int:
    """How many threads may compute. Only the caller's thread ever calls MPI."""
    if wanted == 1 or _level() >= native.mpi().THREAD_FUNNELED:
        return wanted
    warnings.warn(
        "MPI was started with MPI_THREAD_SINGLE, so each rank computes on one thread. For more, "
        "start it with MPI_THREAD_FUNNELED or above, as mpi4py does by default.",
        stacklevel=1,
    )
    return 1


@contextlib.contextmanager
def calling_mpi() -> Iterator[None]:
    """Raises, on this rank alone, if this thread may not call MPI now."""
    mpi = native.mpi()
    if not mpi.Is_initialized():
        raise RuntimeError("MPI has not been started; call MPI.Init_thread() first")
    if mpi.Is_finalized():
        raise RuntimeError("MPI has been finalized, so the ranks can make no more calls together")
    if _level() < mpi.THREAD_SERIALIZED and not mpi.Is_thread_main():
        raise RuntimeError(
            "only the thread that started MPI may make this call; for others, start it with "
            "MPI_THREAD_SERIALIZED or above"
        )
    with contextlib.ExitStack() as stack:
        if _level() < mpi.THREAD_MULTIPLE:
            # To wait could deadlock, since another rank's threads may come in the other order.
            if not _in_mpi.acquire(blocking=False):
                raise RuntimeError(
                    "another thread is in a call on MPI ranks; for both at once, start MPI with "
                    "MPI_THREAD_MULTIPLE"
                )
            stack.callback(_in_mpi.release)
        yield
