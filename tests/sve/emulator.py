"""Cross-compiles a call for Arm, and runs it under QEMU, with SVE of any length or without."""

import functools
import io
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace.runtime import templates, toolchain
from headrace.runtime.features import GCC_TUNING
from headrace.runtime.probes import MAX_RANK
from tests.comparing import assert_as_computed, duplicate

COMPILER, QEMU = "aarch64-linux-gnu-gcc", "qemu-aarch64"
LENGTHS = (128, 256, 512)
needs_emulator = pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(QEMU)), reason=f"needs {COMPILER} and {QEMU}"
)

_VALUE = np.dtype(
    [
        *((name, "i4") for name in ("type", "size", "rank", "padding")),
        *((name, "u8") for name in ("owner", "data")),
        ("scalar", "u1", 32),
        *((name, "i8", MAX_RANK) for name in ("shape", "strides")),
    ]
)
_DTYPES = {np.dtype(x).num: np.dtype(x) for x in np.typecodes["AllInteger"] + "?efdFD"}
_PYTHON = {"i": int, "f": float, "c": complex, "b": bool}


def qemu(bits, *command, **options):
    """With no number of `bits`, the processor has no SVE."""
    processor = f"max,sve-default-vector-length={bits // 8}" if bits else "neoverse-n1"
    arguments = [QEMU, "-cpu", processor, *map(str, command)]
    variables = os.environ | {"OMP_NUM_THREADS": "3"}
    return subprocess.run(arguments, env=variables, capture_output=True, check=True, **options)


@functools.cache
def _pool():
    """A temporary object file."""
    built, source = tempfile.NamedTemporaryFile(suffix=".o"), Path(__file__).with_name("pool.c")  # noqa: SIM115
    command = [COMPILER, "-O1", f"-I{toolchain.INCLUDE}", "-c", source, "-o", built.name]
    subprocess.run(command, check=True)
    return built


class Emulated:
    """A function, built for the kinds of `args`."""

    def __init__(self, function, *args, target="sve", **options):
        is_compiled = hasattr(function, "__wrapped__")
        self._compiled = function if is_compiled else hr.jit(function, target=target, **options)
        job = self._compiled._job(args, {})
        self.program = job.program()
        self.source, self.notes = self.program.source, job.settings.notes
        self._folder = tempfile.TemporaryDirectory()
        self._binary = Path(self._folder.name, "runner")
        counts = ", ".join(str(len(templates.kinds(x))) for x in self.program.sites)
        self._binary.with_name("program.c").write_text(
            f"{self.source}\nstatic const int value_counts[] = {{{counts}}};\n"
        )
        flags = [
            *self.program._arithmetic(),
            *GCC_TUNING,
            "-march=armv8.2-a" + "+sve" * (target == "sve"),
        ]
        paths = [f"-I{self._folder.name}", f"-I{toolchain.INCLUDE}", f"-o{self._binary}.o"]
        runner = Path(__file__).with_name("runner.c")
        command = [COMPILER, "-std=gnu11", *flags, *paths, "-c", runner]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        linking = [
            COMPILER,
            f"{self._binary}.o",
            _pool().name,
            "-static",
            "-pthread",
            "-lm",
            "-o",
            self._binary,
        ]
        subprocess.run(linking, check=True, capture_output=True)

    def instructions(self):
        """Those of the generated functions."""
        command = ["aarch64-linux-gnu-objdump", "-d", f"{self._binary}.o"]
        listing = subprocess.check_output(command, text=True)
        return "\n".join(re.findall(r"<hr_\S+>:\n(?s:.*?)\n\n", f"{listing}\n"))

    def __call__(self, bits, *args):
        translation = self._compiled._job(args, {}).translation
        given = [*map(_packed, translation.graph.parameters, translation.arguments)]
        sent = b"".join([np.int64(len(given)).tobytes(), *(x + bytes(y) for x, y in given)])
        answer = io.BytesIO(qemu(bits, self._binary, input=sent, timeout=120).stdout)
        for _, memory in given:
            changed = np.frombuffer(answer.read(memory.size), np.uint8)
            if not np.array_equal(changed, memory):
                memory[:] = changed
        site, overflow, length = np.frombuffer(answer.read(24), np.int64)
        assert length == (bits or 0)
        if overflow:
            raise OverflowError
        template = self.program.sites[site]
        values = [_unpacked(answer, kind) for kind in templates.kinds(template)]
        return templates.fill(template, values, translation.found)


def _packed(parameter, argument):
    """The bytes that describe an argument, and a view of all the memory that it spans."""
    value, array = np.zeros((), _VALUE), np.asarray(argument, parameter.type.dtype)
    memory, offset = np.zeros(0, np.uint8), 0
    if isinstance(argument, np.ndarray):
        value["shape"][: array.ndim] = array.shape
        value["strides"][: array.ndim] = [x // array.itemsize for x in array.strides]
        if array.size:
            low, high = np.lib.array_utils.byte_bounds(array)
            lowest = (slice(-1, None) if x < 0 else slice(1) for x in array.strides)
            start = array[*lowest, ...].reshape(1).view(np.uint8)
            memory = np.lib.stride_tricks.as_strided(start, (high - low,), (1,))
            offset = array.ctypes.data - low
    else:
        value["scalar"][: array.itemsize] = array.reshape(1).view(np.uint8)
    return value.tobytes() + np.array([memory.size, offset]).tobytes(), memory


def _unpacked(answer, kind):
    value = np.frombuffer(answer.read(_VALUE.itemsize), _VALUE)[0]
    dtype = _DTYPES[value["type"]]
    if kind in "ar":
        shape = value["shape"][: value["rank"]]
        return np.frombuffer(answer.read(shape.prod() * dtype.itemsize), dtype).reshape(shape)
    scalar = value["scalar"][: dtype.itemsize].view(dtype)[0]
    return _PYTHON[kind](scalar) if kind in _PYTHON else scalar


def agree(function, *args, reference=None, tolerance=None, lengths=LENGTHS, **options):
    """Asserts NumPy's results and changes to the arguments, at every vector length."""
    emulated = Emulated(function, *args, **options)

    def outcome(args):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return (reference or function)(*args), args

    expected = outcome(duplicate(args, {}))
    for bits in lengths:
        own = duplicate(args, {})
        assert_as_computed((emulated(bits, *own), own), expected, outcome, args, tolerance)
    return emulated
