"""Where Headrace keeps files: the cache's folder, and temporary ones."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from headrace.runtime.errors import CompileError


def cache_folder() -> Path | None:
    """The cache's folder, if it exists or can be made, and nobody else could put code in it."""
    chosen = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
    path = Path(chosen).expanduser().absolute() / f"user-{os.geteuid()}"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except OSError:
        return None
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        message = f"Headrace does not use its cache in {path}, because other users can write there"
        warnings.warn(message, stacklevel=1)
        return None
    return path


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in which to build or load a library."""
    try:
        with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise CompileError(
            f"cannot build or load native code in the temporary folder: {error}\n"
            "Set TMPDIR to a folder that has free space and allows programs to run."
        ) from None
