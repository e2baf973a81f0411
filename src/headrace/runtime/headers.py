"""Ties a binary to the user's headers that went into it, by a record at its end."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

_MARK = b"\0the headers of this binary\0"
_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


def named_in(rule: str) -> list[str]:
    """The prerequisites of a rule for `make`, as a compiler writes it under -MMD."""
    words = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " "))[1:]
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


def record(files: Iterable[str]) -> bytes:
    """What to append to the binary."""
    digests = {file: _digest(file) for file in sorted(files)}
    return _MARK + json.dumps([digests, _search_paths()]).encode() + _MARK if digests else b""


def are_unchanged(binary: bytes) -> bool:
    if not binary.endswith(_MARK):
        return True
    digests, _ = json.loads(binary.rsplit(_MARK, 2)[1])
    return binary.endswith(record(digests))


def _search_paths() -> list[str | None]:
    return [os.environ.get(name) for name in _SEARCH_PATHS]


def _digest(file: str) -> str | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return None
