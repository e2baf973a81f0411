"""Sorting by NumPy itself, which alone knows how its unstable sorts order equal items."""

from typing import Any

import numpy as np


def rearrange(method: str, array: Any, *args: Any, **options: Any) -> None:
    getattr(array, method)(*args, **options)


def find_order(function: str, out: Any, *args: Any, **options: Any) -> None:
    out[...] = getattr(np, function)(*args, **options)
