"""Keeps the result of a stage in the disk cache, under a key of all that the stage reads."""

import io
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

import numpy as np

from headrace.api import keys
from headrace.api.reporting import for_deep_trees
from headrace.ir import Graph, Names
from headrace.ir.digest import Digests, Opaque, recipe
from headrace.runtime import cache
from headrace.runtime.probes import digest
from headrace.transforms.core.base import Settings

T = TypeVar("T")

# Of these, a copy is as good as the original. That is not so of a field, say.
_COPIED = (type, FunctionType, BuiltinFunctionType, Enum, tuple, np.generic, np.dtype, Names)


def key_of(*inputs: Any, digests: Digests | None = None) -> str | None:
    """None if one of them is opaque."""
    with for_deep_trees(), suppress(Opaque, RecursionError):
        return digest((digests or Digests()).of(inputs))
    return None


def graph_key(graph: Graph, settings: Settings, *more: Any) -> str | None:
    """Every field of the settings counts, but for what passes put out and the live MPI ranks."""
    ranks = settings.ranks and replace(settings.ranks, team=None)
    environment = keys.environment(settings.machine.target, settings.libraries)
    return key_of(graph, replace(settings, notes=[], ranks=ranks), more, environment)


def remembered(
    key: str | None,
    compute: Callable[[], T],
    shared: Sequence[Any] = (),
    is_current: Callable[[T], bool] = lambda _: True,
) -> T:
    """What `compute` gives, or has given in any process if that still `is_current`.

    The result refers to the objects of `shared`, and holds no copies of them. The key must settle
    their order.
    """
    if key is None:
        return compute()
    if (record := cache.read_record(key)) is not None:
        with for_deep_trees():
            stored: T = _Reader(record, shared).load()
        if is_current(stored):
            return stored
    result = compute()
    with for_deep_trees(), suppress(Opaque, RecursionError):
        _Writer(file := io.BytesIO(), shared).dump(result)
        cache.write_record(key, file.getvalue())
    return result


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Sequence[Any]) -> None:
        super().__init__(file)
        self._positions = {id(x): k for k, x in enumerate(shared)}

    def persistent_id(self, value: Any) -> int | None:
        return self._positions.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if made := recipe(value):
            return made
        if not isinstance(value, _COPIED):
            raise Opaque(type(value))
        return NotImplemented


class _Reader(pickle.Unpickler):
    """Only this user can write to the cache, from which binaries are run as well."""

    def __init__(self, record: bytes, shared: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(record))
        self._shared = shared

    def persistent_load(self, position: int) -> Any:
        return self._shared[position]
