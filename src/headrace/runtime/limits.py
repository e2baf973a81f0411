"""Measures what this machine can do at best: the bandwidth of its memory, and the speed of BLAS."""

import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from headrace.runtime.threads import get_num_threads


class Limits(NamedTuple):
    bandwidth: float  # In bytes a second.
    peaks: dict[int, float]  # In operations a second, by the width of the numbers.

    def __str__(self) -> str:
        return (
            f"This machine moves {self.bandwidth / 1e9:.1f} GB/s, and its BLAS reaches "
            f"{self.peaks[8] / 1e9:.0f} GFLOP/s in double and {self.peaks[4] / 1e9:.0f} in single "
            "precision."
        )


def measure(memory_bytes: int, order: int) -> Limits:
    """It takes so much memory, and multiplies matrices of this order."""
    return Limits(_bandwidth(memory_bytes), {width: _peak(order, width) for width in (4, 8)})


def _bandwidth(size: int) -> float:
    """Of `a += b` in every thread, which reads two arrays and writes one."""
    with ThreadPoolExecutor(threads := get_num_threads()) as pool:
        pairs = list(pool.map(np.ones, [(2, size // 16 // threads)] * threads))

        def sweep() -> None:
            list(pool.map(lambda pair: np.add(pair[0], pair[1], out=pair[0]), pairs))

        total: int = sum(x.nbytes for x in pairs)
        return 1.5 * total / min(timeit.repeat(sweep, number=1, repeat=7))


def _peak(order: int, width: int) -> float:
    a, b, c = np.ones((3, order, order), f"f{width}")
    return 2 * order**3 / min(timeit.repeat(lambda: np.matmul(a, b, out=c), number=1, repeat=5))
