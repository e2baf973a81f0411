"""Finds the kernels, and judges their results."""

import importlib
import pkgutil
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import kernels

NAMES = [module.name for module in pkgutil.iter_modules(kernels.__path__)]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{kernels.__name__}.{name}")


def select(words: Sequence[str]) -> list[str]:
    """The kernels that `words` name, themselves or by group. No words select them all."""
    groups = {name: load(name).GROUP for name in NAMES}
    if unknown := set(words) - {*groups, *groups.values()}:
        raise LookupError(
            f"no kernel or group is called {', '.join(sorted(unknown))}; "
            f"the groups are {', '.join(sorted(set(groups.values())))}"
        )
    return [name for name in NAMES if not words or name in words or groups[name] in words]


def difference(expected: Any, actual: Any, exact_types: bool = True) -> str:
    """Why `actual` is not `expected`, or "". Floats are compared by their relative 2-norm."""
    if isinstance(expected, tuple | list):
        if not isinstance(actual, tuple | list) or len(actual) != len(expected):
            return f"expected {len(expected)} values, got {type(actual).__name__}"
        reasons = (difference(*pair, exact_types) for pair in zip(expected, actual, strict=True))
        return next(filter(None, reasons), "")
    if expected is None or actual is None:
        return "" if expected is actual else "None on one side only"
    want, got = np.asarray(expected), np.asarray(actual)
    if not exact_types and want.size == got.size:
        got = got.reshape(want.shape)
    if want.shape != got.shape or (exact_types and want.dtype != got.dtype):
        return f"expected {want.dtype}{list(want.shape)}, got {got.dtype}{list(got.shape)}"
    if want.dtype.kind not in "fc":
        return "" if np.array_equal(want, got) else "values differ"
    finite = np.isfinite(want)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        return "NaN or infinity differs"
    tolerance = {16: 1e-2, 32: 1e-4}.get(np.finfo(want.dtype).bits, 1e-9)
    wide = np.promote_types(want.dtype, np.float64)
    want, got = want[finite].astype(wide), got[finite].astype(wide)
    scale = np.abs(want).max(initial=0.0) or 1.0
    error = np.linalg.norm(want / scale - got / scale) / (np.linalg.norm(want / scale) or 1.0)
    return "" if error <= tolerance else f"relative error {error:.1e}"
