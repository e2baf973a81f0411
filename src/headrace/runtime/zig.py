"""The clang in the `ziglang` wheel, set up to behave as a system's does."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path

from headrace.runtime.folders import cache_folder

NAME = "ziglang"
OPTIONS = (
    "-O2",  # With no level it would add a sanitizer, and build the library for that.
    "-g0",
    "-fomit-frame-pointer",
    "-UNDEBUG",  # A tasklet's assertions stay.
)


class _Place(ctypes.Structure):
    """`Dl_info`."""

    _fields_ = (("file", ctypes.c_char_p), ("others", ctypes.c_void_p * 3))


def program() -> Path | None:
    """None if the wheel is not installed."""
    spec = importlib.util.find_spec(NAME)
    path = Path(spec.origin).with_name("zig") if spec and spec.origin else None
    return path if path and path.is_file() else None


def libraries_folder(home: Path) -> Path:
    """Where, in Headrace's cache, it keeps the parts of the C and C++ libraries that it builds."""
    return home / NAME


def variables(scratch: Path) -> dict[str, str]:
    """It would otherwise keep every object file for good, and fail where it has no home folder."""
    home = cache_folder()
    own = libraries_folder(home if home and os.access(home, os.W_OK) else scratch)
    lasting = os.environ.get("ZIG_GLOBAL_CACHE_DIR") or str(own)
    return {"ZIG_GLOBAL_CACHE_DIR": lasting, "ZIG_LOCAL_CACHE_DIR": str(scratch / "objects")}


def link_options(is_for_apple: bool, is_for_here: bool) -> list[str]:
    """They take the helpers for wide and complex numbers from the system, if it has them.

    Zig's own take seconds to build, and bring a `memcpy`, `fmod`, `exp` and more that would replace
    the C library's.
    """
    if is_for_apple:
        return ["-rtlib=none"]
    return ["-rtlib=none", path] if is_for_here and (path := _gcc_runtime()) else []


@functools.cache
def _gcc_runtime() -> str | None:
    """NumPy's wheels for glibc need it too, so it is there even where no compiler is."""
    try:
        helper, place = ctypes.CDLL("libgcc_s.so.1")["__muldc3"], _Place()
        is_found = ctypes.CDLL(None).dladdr(helper, ctypes.byref(place))
    except (OSError, AttributeError):
        return None
    return os.fsdecode(place.file) if is_found else None
