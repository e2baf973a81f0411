"""The disk cache. An entry is one file: a shared library, its manifest, and a checksum of both.
A record, in a folder of its own, is what a stage of the compiler has made, and a checksum.

Both appear by an atomic rename, so processes need no lock. One that is damaged is passed over,
and a cache that cannot be written only costs a compilation in the next process.
"""

import contextlib
import ctypes
import functools
import hashlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from headrace.runtime import compilers, host, provenance
from headrace.runtime.errors import CompileError
from headrace.runtime.folders import cache_folder, scratch_folder
from headrace.runtime.probes import digest

MAX_BYTES, MAX_RECORD_BYTES = 512 << 20, 128 << 20
_LEAST_FILE_BYTES = 4096  # What a small one takes on the disk.
_RECORDS_PER_EVICTION = 64  # On average. Looking at them all costs far more than making one.
_ABANDONED_AFTER_SECONDS = 3600
_LENGTH_BYTES, _CHECKSUM_BYTES = 8, 32
_ENTRY = "?" * 24 + "-" + "?" * 24 + ".so"
_RECORD = "records/" + "?" * 24


class Entry(NamedTuple):
    path: Path
    manifest: Any
    binary: bytes

    def load(self, loader: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL | None:
        """The library, unless this system cannot load it."""
        self.touch()
        with contextlib.suppress(OSError):
            return loader(str(self.path))
        with contextlib.suppress(CompileError):  # It was evicted, or its disk allows no programs.
            return load_copy(self.binary, loader)
        return None

    def touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path)


def entries(key: str) -> Iterator[Entry]:
    """The entries stored under `key` that are intact and up to date."""
    home = cache_folder()
    for path in sorted(home.glob(f"{key}-*.so")) if home else ():
        if (content := _intact_content(path)) is not None:
            length = int.from_bytes(content[-_LENGTH_BYTES:])
            start = len(content) - _LENGTH_BYTES - length
            if provenance.is_current(binary := content[:start]):
                yield Entry(path, json.loads(content[start:-_LENGTH_BYTES]), binary)


def _intact_content(path: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except OSError:
        return None
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def store(
    key: str, binary: bytes, manifest: Any, loader: type[ctypes.CDLL] = ctypes.CDLL
) -> tuple[str, ctypes.CDLL]:
    """Saves an entry if the disk allows. Gives its name and its library either way."""
    name, path = save(key, binary, manifest)
    if path:
        with contextlib.suppress(OSError):
            return name, loader(str(path))
    return name, load_copy(binary, loader)


def save(key: str, binary: bytes, manifest: Any) -> tuple[str, Path | None]:
    """Gives the entry's name, and its path if it could be written."""
    text = json.dumps(manifest).encode()
    content = binary + text + len(text).to_bytes(_LENGTH_BYTES)
    checksum = hashlib.sha256(content)
    name = f"{key}-{checksum.hexdigest()[:24]}.so"
    if home := cache_folder():
        with contextlib.suppress(OSError):
            _evict(home, _ENTRY, MAX_BYTES)
            _write_atomically(home, home / name, content + checksum.digest())
            return name, home / name
    return name, None


def built(key: str, build: Callable[[], bytes]) -> bytes:
    """The binary that is stored under `key`, or else a new one, which is then stored."""
    if entry := next(entries(key), None):
        entry.touch()
        return entry.binary
    save(key, binary := build(), {})
    return binary


def library(
    key: str, build: Callable[[], bytes], loader: type[ctypes.CDLL] = ctypes.CDLL
) -> ctypes.CDLL:
    """Like `built`, but loaded."""
    cached = next(filter(None, (entry.load(loader) for entry in entries(key))), None)
    return cached or store(key, build(), {}, loader)[1]


def read_record(key: str) -> bytes | None:
    if (home := cache_folder()) is None:
        return None
    with contextlib.suppress(OSError):
        os.utime(home / "records" / key)
    return _intact_content(home / "records" / key)


def write_record(key: str, content: bytes) -> None:
    """Saves it if the disk allows."""
    if home := cache_folder():
        with contextlib.suppress(OSError):
            (home / "records").mkdir(mode=0o700, exist_ok=True)
            if int(key, 16) % _RECORDS_PER_EVICTION == 0:
                _evict(home, _RECORD, MAX_RECORD_BYTES)
            data = content + hashlib.sha256(content).digest()
            _write_atomically(home, home / "records" / key, data)


def load_copy(binary: bytes, loader: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
    with scratch_folder() as scratch:
        (path := scratch / "program.so").write_bytes(provenance.split(binary)[0])
        return loader(str(path))


def _write_atomically(home: Path, path: Path, data: bytes) -> None:
    handle, partial = tempfile.mkstemp(".partial", dir=home)
    try:
        with open(handle, "wb") as file:
            file.write(data)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def sizes(home: Path) -> dict[Path, int]:
    """The bytes of each entry and record. Other files in the folder are not the cache's."""
    found = {}
    for path in (*home.glob(_ENTRY), *home.glob(_RECORD)):
        with contextlib.suppress(FileNotFoundError):
            found[path] = path.stat().st_size
    return found


def _evict(home: Path, pattern: str, limit: int) -> None:
    """Removes the least recently used files beyond the limit, and what killed writers left."""
    used = []
    for path in (*home.glob(pattern), *home.glob("tmp*.partial")):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            if path.suffix != ".partial":
                used.append((status.st_mtime, max(status.st_size, _LEAST_FILE_BYTES), path))
            elif time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()
    total = 0
    for _, size, path in sorted(used, reverse=True):
        if (total := total + size) > limit:
            path.unlink(missing_ok=True)


def environment_key() -> str:
    """Changes with anything outside the user's program that could change a binary for the host.

    Of the compiler it holds only the user's choice. `provenance` tells the rest.
    """
    hardware = host.processor(), os.cpu_count(), *map(host.cache_bytes, (1, 2, 3))
    return digest(_installation(), compilers.LANGUAGES["C"].setting, hardware)


@functools.cache
def _installation() -> str:
    sources = hashlib.sha256()
    for parent, _, names in sorted(os.walk(Path(__file__).parents[1])):
        for name in sorted(name for name in names if name.endswith((".py", ".c", ".h"))):
            with open(os.path.join(parent, name), "rb", buffering=0) as file:
                sources.update(file.read())
    python = sys.version, sys.flags.optimize  # Under -O, no assertion is compiled.
    return digest(sources.hexdigest(), python, np.__version__, host.c_library())
