"""Puts the user's functions and lines into the traceback of an error from compiled code."""

from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, TracebackType
from typing import Any, NamedTuple

from headrace.runtime import definitions


class Frame(NamedTuple):
    file: str | int  # Or the number of the probe of a code object, whose first line is then 0.
    line: int
    function: str


def movable(frame: Frame, found: Sequence[Any]) -> Frame:
    """A cached binary also serves the same function at another place, or in another file."""
    for number, code in enumerate(found):
        if isinstance(code, CodeType) and code.co_filename == frame.file:
            definition, offset = definitions.find(code), frame.line - code.co_firstlineno
            if definition and 0 <= offset < len(definition.own_lines):
                return Frame(number, offset, frame.function)
    return frame


def insert(error: BaseException, frames: Sequence[Frame], found: Any) -> None:
    """They take the place of the runtime's own frames, above those of any callback."""
    below = error.__traceback__
    while below and below.tb_frame.f_globals.get("__package__") == __package__:
        below = below.tb_next
    for file, line, function in reversed(frames):
        if isinstance(file, int):
            file, line = found[file].co_filename, found[file].co_firstlineno + line
        code = _idle.__code__.replace(
            co_filename=file, co_name=function, co_qualname=function, co_firstlineno=line
        )
        # A generator has a frame before it has run.
        below = TracebackType(below, FunctionType(code, {})().gi_frame, 0, line)
    error.__traceback__ = below


def _idle() -> Iterator[None]:
    yield
