"""Arguments that C cannot address, misaligned or byte-swapped arrays, are passed as copies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace.runtime.probes import is_native


def _is_foreign(value: Any) -> bool:
    return (
        type(value) in (np.ndarray, np.memmap)
        and value.dtype.kind in "biufc"
        and not is_native(value)
    )


def has_foreign_arrays(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return any(map(_is_foreign, (*args, *kwargs.values())))


def _native(value: Any) -> Any:
    if not _is_foreign(value):
        return value
    copy = np.array(value, value.dtype.newbyteorder("="))
    copy.flags.writeable = value.flags.writeable
    return copy


def as_native(
    args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return tuple(map(_native, args)), {name: _native(value) for name, value in kwargs.items()}


def call_on_copies(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    given = [*args, *kwargs.values()]
    native_args, native_kwargs = as_native(args, kwargs)
    pairs = [
        (x, y)
        for x, y in zip(given, (*native_args, *native_kwargs.values()), strict=True)
        if x is not y
    ]
    arrays = [x for x in given if isinstance(x, np.ndarray)]
    for original, _ in pairs:
        if original.flags.writeable and sum(np.shares_memory(original, x) for x in arrays) > 1:
            raise TypeError(
                "a misaligned or byte-swapped argument may not overlap another; pass a copy"
            )
    try:
        return _restored(function(*native_args, **native_kwargs), pairs)
    finally:
        for original, copy in pairs:
            if original.flags.writeable:
                original[...] = copy


def _restored(result: Any, pairs: Sequence[tuple[Any, Any]]) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_restored(item, pairs) for item in result)
    for original, copy in pairs if isinstance(result, np.ndarray) else ():
        if result is copy:
            return original
        if result.base is copy:
            raise TypeError(
                "a view of a misaligned or byte-swapped argument cannot be returned; return a copy"
            )
    return result
