"""What the operating system tells of this machine: its processor, caches and C library."""

import contextlib
import ctypes
import functools
import mmap
import os
import platform
import sys
from pathlib import Path

_PROCESSORS, _CACHES = Path("/proc/cpuinfo"), Path("/sys/devices/system/cpu/cpu0/cache")
_PROCESSOR_FIELDS = ("model name", "flags", "Features", "CPU implementer", "CPU part")
_USUAL_CACHE_BYTES = {1: 1 << 15, 2: 1 << 19, 3: 1 << 21}

# Lets a mapping be larger than the memory. Python names it from 3.13 on; macOS needs no such flag.
_IS_USUAL_LINUX = sys.platform == "linux" and os.uname().machine in ("x86_64", "aarch64")
MAP_NORESERVE: int = getattr(mmap, "MAP_NORESERVE", 0x4000 if _IS_USUAL_LINUX else 0)


@functools.cache
def processor() -> str:
    """Machines for which it is the same can run each other's binaries."""
    model = ""
    if sys.platform == "darwin":
        model = _sysctl("machdep.cpu.brand_string").decode()
    else:
        with contextlib.suppress(OSError), _PROCESSORS.open() as lines:
            first = iter(lambda: lines.readline().strip(), "")
            model = "".join(x for x in first if x.startswith(_PROCESSOR_FIELDS))
    return platform.machine() + (model or platform.node())


@functools.cache
def cache_bytes(level: int) -> int:
    """One hardware thread's share of the data cache at level 1, 2 or 3, or else a usual one."""
    share = _apple_cache_bytes(level) if sys.platform == "darwin" else _linux_cache_bytes(level)
    return share or _USUAL_CACHE_BYTES[level]


def _linux_cache_bytes(level: int) -> int:
    folder = _CACHES / f"index{0 if level == 1 else level}"  # Index 1 holds instructions.
    try:
        sharers = int((folder / "shared_cpu_map").read_text().replace(",", ""), 16).bit_count()
        return (int((folder / "size").read_text().strip().removesuffix("K")) << 10) // sharers
    except (OSError, ValueError, ZeroDivisionError):
        return 0


def _apple_cache_bytes(level: int) -> int:
    """Of the fastest kind of core."""
    size, sharers = (
        int.from_bytes(_sysctl(f"hw.perflevel0.{name}"), sys.byteorder)
        for name in (f"l{'1d' if level == 1 else level}cachesize", f"cpusperl{level}")
    )
    return size // (sharers or 1)


def _sysctl(name: str) -> bytes:
    """Empty if the system has no such value."""
    value, length = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    read = ctypes.CDLL(None).sysctlbyname
    failed = read(name.encode(), value, ctypes.byref(length), None, ctypes.c_size_t(0))
    return b"" if failed else value.raw[: length.value]


def c_library() -> str:
    """Its name and version. But for glibc, those of the system stand for them."""
    with contextlib.suppress(ValueError, OSError):
        if version := os.confstr("CS_GNU_LIBC_VERSION"):
            return version
    return f"{platform.system()} {platform.release()}"
