"""What compiled code asks of NumPy or Python itself, so that the result is exactly theirs."""

from typing import Any

import numpy as np


def reduce_in_numpy(ufunc: str, array: Any, *, out: Any, **options: Any) -> None:
    """Sums and products in NumPy's own order, for `strict=True`."""
    with np.errstate(all="ignore"):
        out[...] = getattr(np, ufunc).reduce(array, dtype=out.dtype, **options)


def round_into(out: Any, number: float, digits: int) -> None:
    out[...] = round(number, digits)
