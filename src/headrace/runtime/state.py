"""What the variants of one program share: persistent transients, and its native tasklets' globals.

A variant's binary holds no state, since the disk cache gives one file to every program with the
same source. It reaches the state through the addresses in `call->links`.
"""

import ctypes
import os
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any, TypedDict

from headrace.runtime import cache, toolchain
from headrace.runtime.probes import digest

_PATIENCE_AT_EXIT_SECONDS = 5


class Links(TypedDict):
    """What a variant needs in `call->links`: a cell per persistent transient, then functions."""

    persistent: list[str]
    functions: list[str]
    sources: dict[str, str]  # Of the library with those functions, by language.
    has_globals: bool


class State:
    def __init__(self) -> None:
        self._cells: dict[str, ctypes.c_void_p] = {}
        self._forget: Any = None
        self._libraries: list[ctypes.CDLL] = []
        self._exits: list[Callable[[], object]] = []
        self._lock = threading.RLock()
        self._refusal: str | None = None  # Why the thread that has the lock may not call.
        _states.add(self)

    def link(self, variant: ctypes.CDLL, links: Links) -> list[int | None]:
        if links["persistent"]:
            self._forget = variant.hr_forget
        cells = (self._cells.setdefault(name, ctypes.c_void_p()) for name in links["persistent"])
        functions = (self._library(links)[name] for name in links["functions"])
        addresses = (ctypes.cast(function, ctypes.c_void_p).value for function in functions)
        return [*map(ctypes.addressof, cells), *addresses]

    def _library(self, links: Links) -> ctypes.CDLL:
        for library in self._libraries:  # A function's name is a digest of all that it depends on.
            if all(hasattr(library, name) for name in links["functions"]):
                return library
        if self._libraries and links["has_globals"]:
            warnings.warn(
                "This call needs native tasklets with other types or other code than earlier calls "
                "of the program did, so it gets its own copy of their global variables.",
                stacklevel=1,
            )
        library = cache.load_copy(binary_of(links["sources"]))  # A copy has globals of its own.
        for language in links["sources"]:
            start = library[f"hr_init_{language}"]
            start.restype = ctypes.c_bool
            if not start():
                raise RuntimeError("the init code of a native tasklet threw an exception")
            self._exits.append(library[f"hr_exit_{language}"])
        self._libraries.append(library)
        return library

    def in_turn(self, dispatch: Callable[..., Any]) -> Callable[..., Any]:
        """`dispatch`, for one caller at a time."""

        def call(*roots: Any) -> Any:
            with self._lock:
                if self._refusal:
                    raise RuntimeError(f"a program that keeps state cannot be {self._refusal}")
                try:
                    self._refusal = "called again from inside its own call"
                    return dispatch(*roots)
                finally:
                    self._refusal = None

        return call

    def release(self) -> None:
        """Runs the exit code and frees the transients, unless a daemon thread still uses them."""
        if self._lock.acquire(timeout=_PATIENCE_AT_EXIT_SECONDS):
            self._refusal = "called after its exit code has run"
            while self._exits:
                self._exits.pop()()
            for cell in self._cells.values():
                self._forget(ctypes.byref(cell))
            self._lock.release()

    def after_fork(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:  # The thread that was in a call does not exist here.
            self._lock, self._refusal = threading.RLock(), None


def _free_locks() -> None:
    for state in _states:
        state.after_fork()


_states: weakref.WeakSet[State] = weakref.WeakSet()
os.register_at_fork(after_in_child=_free_locks)


def binary_of(sources: dict[str, str]) -> bytes:
    """The library of a program's native tasklets, from the cache if it is there."""

    def build() -> bytes:
        flags = [*toolchain.ARITHMETIC, *toolchain.features().flags, "-fvisibility=hidden"]
        flags += [toolchain.OPENMP] * any(map(toolchain.uses_openmp, sources.values()))
        return toolchain.build_user_code(sources, flags)

    return cache.built(digest(sources, cache.environment_key()), build)
