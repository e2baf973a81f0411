"""Finds the C compiler, learns what it can do, and runs it."""

import contextlib
import ctypes
import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from headrace.runtime import headers
from headrace.runtime.errors import CompileError

INCLUDE = Path(__file__).parent / "c"
ARITHMETIC = (
    "-O3",
    "-fwrapv",  # NumPy's integers wrap.
    "-ffp-contract=off",  # Products round as they do in NumPy.
    "-fno-math-errno",
    "-fno-trapping-math",  # Nothing reads the status flags, so both sides of a `where` may run.
    "-fno-strict-aliasing",  # A complex array and its real part are the same memory.
    "-fopenmp-simd",
)
_MOST_ERRORS = 5
_CACHES, _USUAL_CACHE_BYTES = (
    "/sys/devices/system/cpu/cpu0/cache",
    {1: 1 << 15, 2: 1 << 19, 3: 1 << 21},
)
_PROCESSOR_FIELDS = ("model name", "flags", "Features", "CPU implementer", "CPU part")

_probing = threading.RLock()
os.register_at_fork(after_in_child=_probing._at_fork_reinit)  # type: ignore[attr-defined]


class Features(NamedTuple):
    flags: tuple[str, ...]  # For this processor, as far as the compiler has them.
    macros: frozenset[str]  # What it predefines under those flags.


class _Language(NamedTuple):
    name: str
    variable: str  # Of the environment, which names its compiler.
    default: str
    packages: tuple[str, str, str]  # For apt, dnf and conda.
    file: str
    options: tuple[str, ...]  # For a user's code.

    @property
    def advice(self) -> str:
        apt, dnf, conda = self.packages
        return (
            f"Install one (Debian or Ubuntu: apt install {apt}; Fedora: dnf install {dnf}; macOS: "
            f"xcode-select --install; conda: conda install {conda}), or set {self.variable} to its "
            "path."
        )


_LANGUAGES = {
    "C": _Language(
        "C", "CC", "cc", ("gcc", "gcc", "c-compiler"), "program.c",
        ("-std=gnu11", "-Werror=implicit-function-declaration", "-Werror=int-conversion",
         "-Werror=incompatible-pointer-types"),
    ),
    "CPP": _Language(
        "C++", "CXX", "c++", ("g++", "gcc-c++", "cxx-compiler"), "tasklets.cpp", ("-std=gnu++17",)
    ),
}  # fmt: skip


def command(language: str = "C") -> tuple[str, ...]:
    known = _LANGUAGES[language]
    compiler = f"a {known.name} compiler"
    try:
        name, *options = shlex.split(os.environ.get(known.variable, "")) or [known.default]
    except ValueError as error:
        message = f"{known.variable} is not a command ({error}). Set it to {compiler}."
        raise CompileError(message) from None
    if (path := shutil.which(name)) is None:
        raise CompileError(f"Headrace needs {compiler}, and {name!r} was not found. {known.advice}")
    return os.path.abspath(path), *options


def identity(language: str = "C") -> tuple[object, ...]:
    path, *options = command(language)
    status = os.stat(path)
    return os.path.realpath(path), options, status.st_size, status.st_mtime_ns


@functools.cache
def processor() -> str:
    if sys.platform != "linux":
        return platform.machine() + platform.processor()
    with open("/proc/cpuinfo") as lines:
        first = iter(lambda: lines.readline().strip(), "")
        return platform.machine() + "".join(x for x in first if x.startswith(_PROCESSOR_FIELDS))


@functools.cache
def cache_bytes(level: int) -> int:
    """One hardware thread's share of the data cache at level 1, 2 or 3, or else a usual one."""
    folder = Path(_CACHES, f"index{0 if level == 1 else level}")  # Index 1 holds instructions.
    try:
        sharers = int((folder / "shared_cpu_map").read_text().replace(",", ""), 16).bit_count()
        return (int((folder / "size").read_text().strip().removesuffix("K")) << 10) // sharers
    except (OSError, ValueError):
        return _USUAL_CACHE_BYTES[level]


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


def build(source: str, flags: Sequence[str]) -> bytes:
    """The shared library that `source` compiles to."""
    return build_files([source], flags)


def build_files(sources: Sequence[str], flags: Sequence[str]) -> bytes:
    """Several sources are compiled at the same time."""
    with scratch_folder() as scratch:
        names = [f"program{k or ''}.c" for k in range(len(sources))]
        for name, source in zip(names, sources, strict=True):
            (scratch / name).write_text(source, encoding="utf-8")
        compiler = [*command(), "-std=c11", "-fPIC", "-pipe", "-w", f"-I{INCLUDE}"]
        if len(names) > 1:
            from concurrent.futures import ThreadPoolExecutor  # A warm start needs none.

            with ThreadPoolExecutor(len(names)) as pool:
                runs = pool.map(lambda name: _run([*compiler, "-c", name, *flags], scratch), names)
            for done in runs:
                _require_success(done, True)
            names = [name.removesuffix("c") + "o" for name in names]
        lookup = ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
        done = _run([*compiler, "-shared", *lookup, *names, "-o", "program.so", *flags], scratch)
        _require_success(done, (scratch / "program.so").exists())
        return (scratch / "program.so").read_bytes()


def _require_success(done: subprocess.CompletedProcess[str], has_output: bool) -> None:
    if done.returncode == 0 and has_output:
        return
    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
    cause = next((line for line in lines if "error" in line), lines[-1])
    raise CompileError(
        f"the C compiler {command()[0]} failed: {cause[:300]}\n"
        "Check that it can build a shared library, or set CC to another compiler."
    )


def build_user_code(sources: Mapping[str, str], flags: Sequence[str]) -> bytes:
    """The shared library of these sources, by language. Errors in them are the user's to mend."""

    def run(language: str, *arguments: str) -> None:
        done = _run([*command(language), *arguments], scratch, language)
        if done.returncode:
            lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
            errors = [x for x in lines if "error: " in x or "undefined ref" in x] or lines
            causes = "\n".join(line[:500] for line in errors[:_MOST_ERRORS])
            raise CompileError(f"the code of a native tasklet does not compile:\n{causes}")

    with scratch_folder() as scratch:
        for language, source in sources.items():
            known = _LANGUAGES[language]
            (scratch / known.file).write_text(source, encoding="utf-8")
            options = [*known.options, "-fPIC", "-fno-semantic-interposition", f"-I{INCLUDE}"]
            options += "-pipe", "-MMD", "-MT", "object", "-MF", f"{language}.d"
            run(language, *options, "-c", known.file, "-o", f"{language}.o", *flags)
        # A name that the user defines means that definition, and one that nobody does is an error.
        binding = ["-Wl,-Bsymbolic,--no-undefined"] * (sys.platform == "linux")
        objects = (f"{language}.o" for language in sources)
        linker = "CPP" if "CPP" in sources else "C"
        run(linker, "-shared", *objects, "-o", "program.so", *flags, *binding, "-lm")
        named = (x for rule in scratch.glob("*.d") for x in headers.named_in(rule.read_text()))
        users = [x for x in named if os.path.isabs(x) and not Path(x).is_relative_to(INCLUDE)]
        return (scratch / "program.so").read_bytes() + headers.record(users)


def _run(
    arguments: list[str], folder: Path | None = None, language: str = "C"
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            arguments, cwd=folder, input="", capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        known = _LANGUAGES[language]
        message = f"the {known.name} compiler cannot be started: {error}\n{known.advice}"
        raise CompileError(message) from None


def features() -> Features:
    return probe()


def uses_openmp(source: str) -> bool:
    """Whether a user's code may need OpenMP's threads. One of the user's headers may hide that."""
    return bool(re.search(r'\bomp[_\s.]|_OPENMP|#\s*include\s*"', source))


def openmp_flags() -> list[str]:
    return ["-fopenmp"] * _has_openmp(command())


@functools.cache
def _has_openmp(compiler: tuple[str, ...]) -> bool:
    try:
        build(
            "int omp_get_max_threads(void);\nint f(void) { return omp_get_max_threads(); }",
            ["-fopenmp"],
        )
    except CompileError:
        return False
    return True


def probe() -> Features:
    with _probing:
        return _probe(command())


@functools.cache
def _probe(compiler: tuple[str, ...]) -> Features:
    flags: list[str] = []
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    for chosen in ([*flags, native], flags):
        done = _run([*compiler, *chosen, "-dM", "-E", "-x", "c", "-"])
        if done.returncode == 0:
            break
    macros = frozenset(line.split()[1] for line in done.stdout.splitlines() if " " in line)
    return Features(tuple(chosen), macros)


@functools.cache
def has_vector_form(function: str, operands: int, item_size: int) -> bool:
    """Whether the C library has SIMD variants of a math function, by the vector function ABI."""
    try:
        library = ctypes.CDLL("libmvec.so.1")
    except OSError:
        return False
    instruction_set = "b" if platform.machine() == "x86_64" else "n"
    return hasattr(library, f"_ZGV{instruction_set}N{16 // item_size}{'v' * operands}_{function}")
