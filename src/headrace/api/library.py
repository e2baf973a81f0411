"""`library_node`: a Python function as a named node of the graph, with other implementations."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

from headrace.api.pickling import Portable
from headrace.api.reloading import supersede
from headrace.dialect.callees import Implemented
from headrace.runtime import definitions
from headrace.runtime.declared import DECLARED

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class LibraryFunction(Portable, Implemented, Generic[P, R]):
    """In compiled code a call is one node, whose implementation "portable" is the function."""

    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = (
            getattr(function, "__wrapped__", function) if _is_compiled(function) else function
        )
        definitions.note(self.__wrapped__)
        self._function = function
        self._implementations: tuple[tuple[str, Callable[..., Any]], ...] = ()
        self.implementation("portable")(function)
        supersede(self)

    def _start(self) -> None:
        DECLARED.setdefault(self.__name__, set()).update(dict(self._implementations))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<headrace library node {self.__name__}: {', '.join(dict(self._implementations))}>"

    def implementation(self, name: str) -> Callable[[F], F]:
        """Adds a function or an SDFG that does the same, for the option `libraries` to choose."""
        if not isinstance(name, str):
            raise TypeError(
                f'an implementation needs a name: @{self.__name__}.implementation("name")'
            )

        def add(function: F) -> F:
            if not callable(function):
                raise TypeError(f"an implementation is a function or an SDFG, not {function!r}")
            self._implementations = tuple((dict(self._implementations) | {name: function}).items())
            self._start()
            return function

        return add


def library_node(function: Callable[P, R], /) -> LibraryFunction[P, R]:
    """Makes each call of `function` in compiled code one library node, named after it."""
    if not (isinstance(function, FunctionType) or _is_compiled(function)):
        raise TypeError(f"library_node takes a Python function, not {type(function).__name__}")
    return LibraryFunction(function)


def _is_compiled(function: object) -> bool:
    return getattr(type(function), "is_headrace_function", False)
