"""Builds the stand-in for NVIDIA's libraries that `target="cuda-sim"` runs on, and its kernels."""

import ctypes
import functools
import struct
import threading
from collections.abc import Sequence

from headrace.runtime import cache, toolchain
from headrace.runtime.probes import digest

_FLAGS = ("-O1", "-fno-strict-aliasing", "-fno-math-errno")
_OWN_FLAGS = ("-fwrapv", "-pthread", "-ldl")
# C++'s own <math.h> would take longer to compile than most kernels.
_KERNEL_FLAGS = ("-nostdinc++", "-fno-exceptions", "-fvisibility=hidden", "-w")
_loading = threading.Lock()


def library() -> ctypes.CDLL:
    """The driver, cuBLAS and NCCL in one library, of which a process has one copy."""
    with _loading:
        return _load()


@functools.cache
def _load() -> ctypes.CDLL:
    def build() -> bytes:
        source = (toolchain.INCLUDE / "simulator" / "simulator.c").read_text()
        return toolchain.build(source, [*_FLAGS, *_OWN_FLAGS])

    return cache.library(digest("simulator", cache.environment_key()), build)


def compile_kernels(source: str, names: Sequence[str], is_relaxed: bool) -> bytes:
    """The image of these CUDA C++ kernels, for the simulator's `cuModuleLoadData`."""
    thunks = "".join(f"HR_SIM_KERNEL({name})\n" for name in names)
    text = f'#include "simulator/prelude.h"\n#line 1 "kernels.cu"\n{source}\n{thunks}'
    contraction = f"-ffp-contract={'fast' if is_relaxed else 'off'}"
    binary = toolchain.build_user_code({"CPP": text}, [*_FLAGS, *_KERNEL_FLAGS, contraction])
    return struct.pack("=8sQ", b"cuda-sim", len(binary)) + binary
