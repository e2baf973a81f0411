"""Gives binaries the addresses that `c/routines.h` describes. SciPy loads only if one asks."""

import ctypes
import functools
import importlib
import os
import re
from collections.abc import Iterable
from ctypes import PYFUNCTYPE, c_bool, c_char_p, c_int, c_void_p, py_object
from typing import Any

from headrace.runtime.errors import CompileError
from headrace.runtime.toolchain import INCLUDE

_GETTERS_AND_SETTERS = (
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("bli_thread_get_num_threads", "bli_thread_set_num_threads"),
)
_OPENBLAS_ON_OPENMP = 2


class _Setting(ctypes.Structure):
    _fields_ = (
        ("get", c_void_p),
        ("set", c_void_p),
        ("most_callers", c_int),
        ("is_per_thread", c_bool),
        ("holders", c_int),
        ("saved", c_int),
        ("held", c_int),
        ("lock", c_bool),
    )


def imports(headers: Iterable[str]) -> dict[str, str]:
    """The globals that these headers declare, each with the function that gives its address."""
    found: dict[str, str] = {}
    for header in headers:
        text = (INCLUDE / header).read_text()
        found |= imports(re.findall(r'^#include "(.+)"', text, re.MULTILINE))
        for names in re.findall(r"^hr_routine ([\w,\s]+);", text, re.MULTILINE):
            found |= dict.fromkeys(re.findall(r"\w+", names), f"{__name__}:routine")
        if header == "routines.h":
            found["hr_blas_threads"] = f"{__name__}:thread_setting"
    return found


def routine(name: str) -> int:
    """The address of the routine that the global `hr_<routine>` stands for."""
    capsules = _scipy("blas").__pyx_capi__ | _scipy("lapack").__pyx_capi__
    capsule = capsules[name.removeprefix("hr_")]
    name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    unwrap = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    signature = name_of(capsule)
    if not re.search(rb"[( ]int \*", signature):  # Each routine takes a size.
        raise CompileError(
            f"SciPy's {name.removeprefix('hr_')} has the signature `{signature.decode()}`, but "
            "Headrace passes 32-bit integers to BLAS and LAPACK.\nInstall a SciPy that is not "
            "built for ILP64, such as the usual wheel."
        )
    return int(unwrap(capsule, signature))


def thread_setting(_: str) -> int:
    return ctypes.addressof(_setting())


def _scipy(library: str) -> Any:
    return importlib.import_module(f"scipy.linalg.cython_{library}")


@functools.cache
def _setting() -> _Setting:
    # A search from SciPy's module covers what it links to, and so finds its BLAS and not NumPy's.
    library = ctypes.CDLL(_scipy("blas").__file__)
    # Built on OpenMP, it starts as many threads as OpenMP's setting for the calling thread says.
    is_per_thread = getattr(library, "openblas_get_parallel", lambda: None)() == _OPENBLAS_ON_OPENMP
    known = (
        [("omp_get_max_threads", "omp_set_num_threads")] if is_per_thread else _GETTERS_AND_SETTERS
    )
    names = next((pair for pair in known if hasattr(library, pair[0])), None)
    if names is None:
        return _Setting()
    getter, setter = (getattr(library, name) for name in names)
    addresses = (ctypes.cast(x, c_void_p) for x in (getter, setter))
    setting = _Setting(*addresses, _most_callers(library), is_per_thread)

    def drop_holds() -> None:
        """The threads that had them do not exist in a child process."""
        if setting.holders:
            setter(ctypes.c_int64(setting.saved))
        setting.holders, setting.lock = 0, False

    os.register_at_fork(after_in_child=drop_holds)
    return setting


def _most_callers(library: ctypes.CDLL) -> int:
    """OpenBLAS has buffers for only so many threads. 0 for a library with no such limit."""
    for name in ("scipy_openblas_get_config", "openblas_get_config"):
        if hasattr(library, name):
            description = ctypes.CFUNCTYPE(c_char_p)((name, library))()
            return int(found[1]) if (found := re.search(rb"MAX_THREADS=(\d+)", description)) else 0
    return 0
