"""NumPy's settings for floating-point errors, as `np.errstate` and `np.seterr` make them."""

import contextvars
import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy._core import umath

KINDS = ("divide", "over", "under", "invalid")
_QUIET = ("ignore", "warn")  # Compiled code issues no warnings.


def watched(modes: Mapping[str, Any] | None = None) -> str:
    """The kinds of error that NumPy would act on, by default under the present settings."""
    modes = np.geterr() if modes is None else modes
    return sys.intern(" ".join(x for x in KINDS if modes.get(x, "warn") not in _QUIET))


@functools.cache
def shortcut() -> tuple[Any, ...]:
    """For the binder: NumPy's variable, its usual value, `watched` for that, and for any other."""
    variable = umath._extobj_contextvar
    usual = contextvars.Context().run(variable.get)
    return variable, usual, watched({}), functools.lru_cache(lambda _: watched())


def repeat(function: Any, args: Sequence[Any], keywords: Any, modes: Any) -> None:
    """Lets NumPy report an error in a call whose result suggests one. A string names a method."""
    if isinstance(function, str):
        function, args = getattr(args[0], function), args[1:]
    modes = np.geterr() | dict(modes)
    modes |= {kind: "ignore" for kind, mode in modes.items() if mode in _QUIET}
    with np.errstate(**modes):
        function(*args, **dict(keywords))


def under(modes: Any, function: Any) -> Any:
    """A callback as it runs inside the program's `with np.errstate` statements."""
    return np.errstate(**dict(modes))(function)
