"""Ties a binary to the compilers and the user's headers that made it, by records at its end.

They are in no key, so a machine without a compiler finds what another has built.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from headrace.runtime import compilers
from headrace.runtime.features import has_openmp

_MARK = b"\0what made this binary\0"
_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


def named_in(rule: str) -> list[str]:
    """The prerequisites of a rule for `make`, as a compiler writes it under -MMD."""
    words = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " "))[1:]
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]


def record(
    used: Mapping[str, compilers.Compiler], headers: Iterable[str] = (), serial: Sequence[str] = ()
) -> bytes:
    """What to append to the binary. `serial` are the languages that had to do without OpenMP."""
    makers = [(k, x.language.setting, x.stamp, x.is_zig, k in serial) for k, x in used.items()]
    digests = {file: _digest(file) for file in sorted(headers)}
    return _MARK + json.dumps([makers, digests, digests and _search_paths()]).encode() + _MARK


def split(binary: bytes) -> tuple[bytes, list[Any]]:
    """The library as the linker wrote it, and the records."""
    records = []
    while binary.endswith(_MARK):
        binary, text, _ = binary.rsplit(_MARK, 2)
        records.append(json.loads(text))
    return binary, records


def is_current(binary: bytes) -> bool:
    """Whether there is no reason to build it again."""
    return all(
        all(_is_as_good(*maker) for maker in makers)
        and all(_digest(file) == digest for file, digest in digests.items())
        and (not digests or paths == _search_paths())
        for makers, digests, paths in split(binary)[1]
    )


def _is_as_good(language: str, setting: str, stamp: str, was_zig: bool, is_serial: bool) -> bool:
    """Than what the compiler that is here now would make."""
    if setting != compilers.LANGUAGES[language].setting:
        return False
    now = compilers.find(language)
    if now is None or (now.is_zig and not was_zig):  # The wheel only stands in for the system's.
        return True
    return now.stamp == stamp and not (is_serial and has_openmp(now))


def _search_paths() -> list[str | None]:
    return [os.environ.get(name) for name in _SEARCH_PATHS]


def _digest(file: str) -> str | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return None
