"""Fourier transforms by NumPy itself, straight into the memory of their results."""

from typing import Any

import numpy as np


def transform(function: str, array: Any, n: int, axis: int, norm: str | None, out: Any) -> None:
    with np.errstate(all="ignore"):
        getattr(np.fft, function)(array, n, axis, norm, out)
