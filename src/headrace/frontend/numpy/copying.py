"""Storage without an initial value, and copies into storage that exists."""

from typing import Any

import numpy as np

from headrace.frontend import registry


@registry.composite(np.ndarray)
def ndarray(shape: Any, dtype: Any = None, *, order: Any = None) -> Any:
    return np.empty(shape, dtype, order)


@registry.composite(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, np.ndarray):
        raise TypeError("copyto() argument 1 must be a numpy.ndarray")
    is_weak = type(src) in (int, float, complex)
    source = np.asarray(src, np.result_type(src, dst) if is_weak else None)
    if not np.can_cast(source.dtype, dst.dtype, casting):
        raise TypeError("cannot cast the source to the dtype of the destination by this rule")
    if isinstance(where, np.ndarray) and where.dtype != bool:
        raise TypeError("the mask must be boolean")
    if where is True:
        dst[...] = source
    else:
        dst[...] = np.where(np.broadcast_to(where, dst.shape), source.astype(dst.dtype), dst)
