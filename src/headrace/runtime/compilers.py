"""Finds the compilers for C and C++, and runs them."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from headrace.runtime import zig
from headrace.runtime.errors import CompileError

Outcome = subprocess.CompletedProcess[str]
_LAUNCHERS = ("ccache", "sccache", "distcc")


class Language(NamedTuple):
    name: str
    suffix: str
    variable: str  # Of the environment, which names its compiler.
    programs: tuple[str, ...]  # Otherwise the first of these on the path. Zig has the first too.
    package: str  # Debian's.

    @property
    def setting(self) -> str:
        return os.environ.get(self.variable, "").strip()

    @property
    def advice(self) -> str:
        return (
            f"Run pip install 'headrace[compiler]', or install the system's (Debian or Ubuntu: apt "
            f"install {self.package}; macOS: xcode-select --install). Then unset {self.variable}, "
            "or set it to that compiler."
        )


LANGUAGES = {
    "C": Language("C", "c", "CC", ("cc", "gcc", "clang"), "gcc"),
    "CPP": Language("C++", "cpp", "CXX", ("c++", "g++", "clang++"), "g++"),
}


class Compiler(NamedTuple):
    language: Language
    command: tuple[str, ...]
    stamp: str  # It changes with an upgrade.
    is_zig: bool

    @property
    def is_for_here(self) -> bool:
        return not any(x.startswith(("-target", "--target")) for x in self.command)

    def run(self, arguments: Sequence[str], scratch: Path) -> Outcome:
        try:
            return subprocess.run(
                [*self.command, *arguments],
                cwd=scratch,
                env=os.environ | zig.variables(scratch) if self.is_zig else None,
                input="",
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            problem = f"the {self.language.name} compiler cannot be started: {error}"
            raise CompileError(f"{problem}\n{self.language.advice}") from None

    def failure(self, done: Outcome) -> CompileError:
        """For a run that no code of the user's can have spoiled."""
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        return CompileError(
            f"the {self.language.name} compiler {self.command[0]} failed: {cause[:300]}\n"
            f"Check that it can build a shared library, or set {self.language.variable} to another "
            "compiler."
        )


def find(language: str = "C") -> Compiler | None:
    """The one that the user names, or else the system's, or else that of the wheel."""
    known = LANGUAGES[language]
    name, *options = _words(known) or [""]
    for program in [name] if name else known.programs:
        if (path := shutil.which(program)) and (stamp := _stamp(path)):
            stamps = stamp, *filter(None, map(_stamp, _launched(path, options)))
            return Compiler(known, (os.path.abspath(path), *options), "; ".join(stamps), False)
    if name in ("", zig.NAME) and (wheel := zig.program()) and (stamp := _stamp(str(wheel))):
        return Compiler(known, (str(wheel), known.programs[0], *zig.OPTIONS, *options), stamp, True)
    return None


def require(language: str = "C") -> Compiler:
    if found := find(language):
        return found
    known = LANGUAGES[language]
    absent = f"{_words(known)[0]!r} was not" if known.setting else "none was"
    raise CompileError(
        f"Headrace needs a {known.name} compiler, and {absent} found. {known.advice}"
    )


def _words(language: Language) -> list[str]:
    try:
        return shlex.split(language.setting)
    except ValueError as error:
        problem = f"{language.variable} is not a command ({error})"
        raise CompileError(f"{problem}. Set it to a {language.name} compiler.") from None


def _launched(path: str, options: Sequence[str]) -> Iterator[str]:
    """The programs that a launcher may run, as in `ccache gcc`, or by ccache's link called `cc`."""
    words = takewhile(lambda x: not x.startswith("-"), options)
    yield from filter(None, map(shutil.which, words))
    if os.path.basename(os.path.realpath(path)) in _LAUNCHERS:
        namesakes = (shutil.which(os.path.basename(path), path=x) for x in os.get_exec_path())
        yield from filter(None, namesakes)


def _stamp(path: str) -> str | None:
    """None if there is no compiler behind the path."""
    real = os.path.realpath(path)
    if sys.platform == "darwin" and os.path.dirname(real) == "/usr/bin":
        real = _apples_clang()
    try:
        status = os.stat(real)
    except OSError:
        return None
    return f"{real} {status.st_size} {status.st_mtime_ns}"


@functools.cache
def _apples_clang() -> str:
    """Every Mac has a `cc`, which only passes on to this, or else offers to install it."""
    for command in (["/usr/bin/xcode-select", "-p"], ["/usr/bin/xcrun", "--find", "clang"]):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            return ""
    return done.stdout.strip()
