"""Byte order. All elements are native in memory, and NumPy's rules here see only native dtypes.

An array of the other byte order carries a mark. Each call that the user's code makes passes through
`call`, which takes the order out of its dtypes and gives it to the result as NumPy would.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numpy import arrays, attributes, creation
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Choice, Value, options_of

Apply = Callable[[Sequence[Value], Mapping[str, Value]], Value]

# Unless told a dtype, these give a new array the byte order of their argument at this position.
_KEEPING_FIRST = """
array asarray ascontiguousarray asfortranarray copy_function copy_method astype byteswap
empty_like zeros_like ones_like full_like reshape reshape_method ravel flatten
get_item take take_along_axis compress_method repeat tile roll delete insert pad
sort partition unique unique_all unique_counts unique_inverse setdiff1d
diag diagflat diagonal meshgrid nan_to_num piecewise fftshift ifftshift
"""
_KEEPING = dict.fromkeys(_KEEPING_FIRST.split(), 0) | {"full": 1, "compress": 1, "extract": 1}


def is_involved(value: Value) -> bool:
    if isinstance(value, Choice | tuple):
        return any(map(is_involved, value.options if isinstance(value, Choice) else value))
    return value.buffer.is_swapped if isinstance(value, Array) else _as_swapped(value) is not None


def _as_swapped(value: Value) -> np.dtype[Any] | None:
    """The dtype that `value` spells, if that has the other byte order."""
    if isinstance(value, str) and value[:1] in "<>" and value[1:2].isalpha():
        try:
            value = np.dtype(value)
        except TypeError:
            return None
    return value if isinstance(value, np.dtype) and not value.isnative else None


def _native(value: Value) -> Value:
    return value if (dtype := _as_swapped(value)) is None else dtype.newbyteorder()


def call(
    e: Emitter, function: Any, args: Sequence[Value], keywords: Mapping[str, Value], apply: Apply
) -> Value:
    """`function` is an implementation, and `apply` calls it."""
    args = [e.definite(x) if is_involved(x) else x for x in args]
    wanted, start = _dtype_argument(function, args, keywords), e.oracle.tick()
    first: Value = next(iter(args[_KEEPING.get(function.__name__, 0) :]), None)
    has_order = isinstance(first, Array) and first.buffer.is_swapped
    if function is attributes.dtype:
        return first.dtype.newbyteorder() if has_order else apply(args, keywords)
    if function is creation.view and wanted is not None:
        return _view(e, first, wanted)
    result = apply([*map(_native, args)], {name: _native(x) for name, x in keywords.items()})
    if wanted is None:
        if has_order and function.__name__ in _KEEPING:
            _mark_new(result, start)
        return result
    is_swapped, result = _as_swapped(wanted) is not None, e.definite(result)
    if (
        isinstance(result, Array)
        and _is_old(result, start)
        and result.buffer.is_swapped != is_swapped
    ):
        if keywords.get("copy") is False and function is not creation.astype:
            raise Raises(ValueError("Unable to avoid copy while creating an array as requested."))
        result = arrays.copy(e, result)
    if is_swapped:
        _mark_new(result, start)
    return result


def _dtype_argument(function: Any, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    names = [x for x in inspect.signature(function).parameters if x != "e"]
    return keywords.get("dtype", dict(zip(names, args, strict=False)).get("dtype"))


def _is_old(array: Array, time: int) -> bool:
    return any(x.born < time for x in (array.buffer, *array.buffer.aliases))


def _mark_new(result: Value, time: int) -> None:
    for option in options_of(result[0] if isinstance(result, tuple) else result):
        if isinstance(option, Array) and not _is_old(option, time):
            option.buffer.is_swapped = option.type.size > 1
            option.buffer.is_named = False  # Only inside the call did it have names.


def _view(e: Emitter, array: Array, dtype: Value) -> Value:
    is_swapped = _as_swapped(dtype) is not None
    view = creation.view(e, array, _native(dtype))
    splits_alike = (view.type.kind == "c") == (array.type.kind == "c")
    if is_swapped == array.buffer.is_swapped and splits_alike:
        return view
    # Its elements are not those in memory, so it is a copy, and neither of the two may change.
    is_held = any(x.is_named or not x.born for x in (array.buffer, *array.buffer.aliases))
    stored = e.call(_reversed_bytes, array) if array.buffer.is_swapped else arrays.copy(e, array)
    view = creation.view(e, stored, _native(dtype))
    view = e.call(_reversed_bytes, view) if is_swapped else view
    view.buffer.is_swapped = is_swapped
    if is_held:
        for buffer in (*e.sharers(array.buffer), *e.sharers(view.buffer)):
            buffer.is_frozen = True
    return replace(view, is_writable=array.is_writable)


@registry.method(np.ndarray, "byteswap")
def byteswap(a: Any, inplace: Any = False) -> Any:
    if not inplace:
        return _reversed_bytes(a)
    a[...] = _reversed_bytes(a)
    return a


def _reversed_bytes(a: Any) -> Any:
    result = np.empty_like(a)
    if a.dtype.kind == "c":
        result.real, result.imag = _reversed_bytes(a.real), _reversed_bytes(a.imag)
    elif a.itemsize == 1:
        result[...] = a
    else:
        bits, size = a.view(f"u{a.itemsize}"), a.itemsize
        moved = tuple(((bits >> 8 * k) & 255) << 8 * (size - 1 - k) for k in _counting(size))
        result.view(bits.dtype)[...] = sum(moved)
    return result


@registry.intrinsic
def _counting(e: Emitter, count: int) -> tuple[int, ...]:
    return tuple(range(count))
