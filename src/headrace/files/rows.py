"""The notation of the table in `mapping`."""

import json
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Conversion = Callable[[dict[str, Any]], None]


class Lookup(Generic[T]):
    """Stored names and what they stand for, both ways. Of two names, the first is written."""

    def __init__(self, what: str, meanings: Mapping[str, T]) -> None:
        self.what, self.meanings = what, meanings
        self.names = {meaning: name for name, meaning in reversed(list(meanings.items()))}

    def read(self, name: Any) -> T:
        if not isinstance(name, str) or name not in self.meanings:
            raise is_not(name, self.what)
        return self.meanings[name]

    def write(self, meaning: T) -> str:
        if meaning not in self.names:
            raise is_not(meaning, f"{self.what} that a file can hold")
        return self.names[meaning]


def _keep(fields: dict[str, Any]) -> None:
    pass


class Record:
    """A class and its fields, in the order in which they are written."""

    def __init__(
        self, kind: type, fields: str, read: Conversion = _keep, write: Conversion = _keep
    ) -> None:
        entries = [word.partition("=") for word in fields.split()]
        self.kind, self.read, self.write = kind, read, write
        self.attributes = _pairs(name for name, _, _ in entries)
        self.defaults = {x.partition(":")[0]: json.loads(text) for x, _, text in entries if text}


def words(text: str) -> dict[str, str]:
    """The name inside for each stored name."""
    return _pairs(text.split())


def _pairs(entries: Iterable[str]) -> dict[str, str]:
    return {stored: inside or stored for stored, _, inside in (x.partition(":") for x in entries)}


def is_not(value: Any, wanted: str) -> ValueError:
    return ValueError(f"{reprlib.repr(value)} is not {wanted}")
