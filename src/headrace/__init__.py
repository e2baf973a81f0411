"""Headrace: a data-centric compiler for numerical Python."""

import importlib
from typing import TYPE_CHECKING, Any

from headrace.api.jit import jit
from headrace.runtime.errors import CompileError

if TYPE_CHECKING:
    from headrace.api.sdfg import SDFG

__all__ = ["SDFG", "CompileError", "jit"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """The compiler itself loads on first use, so that a cached program starts quickly."""
    if name == "SDFG":
        return importlib.import_module("headrace.api.sdfg").SDFG
    raise AttributeError(f"module 'headrace' has no attribute {name!r}")
