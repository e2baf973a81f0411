"""Which compiler builds, and which binaries are used where there is another, or none."""

import ctypes.util
import os
import subprocess
import sys

import numpy as np
import pytest

import headrace as hr
from headrace.cli import checks, main
from headrace.runtime import cache, compilers, provenance, toolchain, zig
from tests.toolchain.support import needs, needs_a_systems_compiler, needs_zig

A = np.arange(4.0)
PROGRAMS = """
import sys
from headrace import fd

if "HIDE_ZIG" in __import__("os").environ:
    sys.modules["ziglang"] = None
    sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("a process started"))

@hr.jit
def halved(a):
    return a / 2

@hr.program
def counted(a: hr.float64[1]):
    with hr.tasklet(hr.Language.C):
        y >> a[0]
        "static int calls; y = ++calls;"

u = fd.TimeFunction(name="u", grid=fd.Grid(shape=(8,)))
fd.Operator(fd.Eq(u.forward, u + 2)).apply(time_M=1)
a = np.ones(1)
counted(a), counted(a)
print(halved(a), halved.to_sdfg(a).optimize()(3 * a), u.data.max())
"""


def double(a):
    return 2 * a


def program_at(path):
    path.write_text("#!/bin/sh\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def bare_path(tmp_path, monkeypatch):
    """The only folder on the path, once this is called."""
    (folder := tmp_path / "bin").mkdir()
    for variable in "CC", "CXX":
        monkeypatch.delenv(variable, raising=False)
    return lambda: monkeypatch.setenv("PATH", str(folder)) or folder


def test_the_order_of_the_search(bare_path, monkeypatch, tmp_path):
    folder, wheel = bare_path(), program_at(tmp_path / "zig")
    monkeypatch.setattr(zig, "program", lambda: None)
    with pytest.raises(hr.CompileError, match=r"none was found.*headrace\[compiler\]"):
        compilers.require()
    monkeypatch.setattr(zig, "program", lambda: wheel)
    assert compilers.require().command[:2] == (wheel, "cc")
    for name in "clang", "gcc", "cc":
        assert compilers.require("CPP").command[:2] == (wheel, "c++")
        assert (program_at(folder / name),) == compilers.require().command
    monkeypatch.setenv("CC", "gcc -m64")
    assert compilers.require().command == (str(folder / "gcc"), "-m64")
    monkeypatch.setenv("CC", "ziglang")
    assert compilers.require().is_zig
    monkeypatch.setenv("CC", "icx")
    assert compilers.find() is None


@pytest.mark.parametrize("is_installed", [False, True])
def test_the_cc_of_a_mac_counts_only_with_apples_tools(is_installed, monkeypatch, tmp_path):
    """This simulates the two commands of macOS."""
    clang, asked = program_at(tmp_path / "clang"), []

    def answer(command, **_):
        asked.append(os.path.basename(command[0]))
        return subprocess.CompletedProcess(command, 0 if is_installed else 2, f"{clang}\n")

    monkeypatch.setenv("CC", "cc")
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(subprocess, "run", answer)
    monkeypatch.setattr("shutil.which", lambda _: "/usr/bin/a-cc")
    monkeypatch.setattr(compilers, "_apples_clang", compilers._apples_clang.__wrapped__)
    if is_installed:
        assert compilers.require().stamp.startswith(clang)
    else:
        assert compilers.find() is None
        assert asked == ["xcode-select"]  # The other would open a window.


def test_a_warm_cache_needs_no_compiler(start, write, empty_cache, bare_path):
    script = [sys.executable, write(PROGRAMS)]
    expected = "[1.] [3.] 4.0\n"
    assert subprocess.check_output(script, text=True) == expected
    bare_path()
    assert subprocess.check_output(script, text=True, env=os.environ | {"HIDE_ZIG": ""}) == expected


@needs("c++")
@needs_a_systems_compiler
@pytest.mark.parametrize("target", ["cuda-sim", "hls"])
def test_a_simulation_is_tied_to_the_cpp_compiler(
    target, builds, empty_cache, bare_path, monkeypatch
):
    path = os.environ["PATH"]
    for _ in range(2):
        assert hr.jit(double, target=target)(A).tolist() == [0, 2, 4, 6]
        bare_path()
    assert len(builds) == 1
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("CXX", "c++ -g0")
    assert not list(cache.entries(hr.jit(double, target=target)._variants.key(double)))


@needs("cc")
@needs_zig
def test_the_wheel_only_stands_in_for_the_systems_compiler(
    builds, empty_cache, bare_path, monkeypatch
):
    def tripled(a):
        return 3 * a

    def call_both():
        assert [hr.jit(f)(A)[1] for f in (double, tripled)] == [2, 3]

    path = os.environ["PATH"]
    hr.jit(double)(A)
    bare_path()
    call_both()
    call_both()
    assert builds == ["double", "tripled"]
    monkeypatch.setenv("PATH", path)
    call_both()
    assert builds == ["double", "tripled", "tripled"]


@needs_zig
def test_the_wheel_alone_runs_threads_and_writes_only_to_the_cache(
    run, empty_cache, bare_path, tmp_path, monkeypatch, capsys
):
    bare_path()
    monkeypatch.delenv("ZIG_GLOBAL_CACHE_DIR")
    (home := tmp_path / "home").mkdir()
    program = """
    @hr.program
    def owners(a: hr.uint64[4_000_000]):
        for i in hr.map[0:4_000_000]:
            with hr.tasklet(hr.Language.C):
                y >> a[i]
                "extern unsigned long pthread_self(void); y = pthread_self();"

    @hr.jit
    def wide(a, b):
        return a * b % 1_000_003

    a = np.zeros(4_000_000, np.uint64)
    print(any(owners(a) or a.min() < a.max() for _ in range(500)), wide(2**62, 2**61))
    """
    shown = run(program, HOME=str(home), XDG_CACHE_HOME=str(home), OMP_NUM_THREADS="2")
    assert shown == f"True {2**123 % 1_000_003}"
    assert not list(home.iterdir())
    kept = [x.stat().st_size for x in (empty_cache / zig.NAME).rglob("*")]
    assert 0 < sum(kept) < 10 << 20  # So it has not built a runtime of its own.
    main(["cache", "clear"])
    assert not (empty_cache / zig.NAME).exists()


@needs_zig
def test_the_wheel_keeps_assertions_and_calls_the_systems_library(monkeypatch):
    monkeypatch.setenv("CC", zig.NAME)
    source = "#include <math.h>\n#ifndef NDEBUG\nvoid *address(void) { return fmod; }\n#endif"
    library = cache.load_copy(toolchain.build_user_code({"C": source}, []))
    library.address.restype = ctypes.c_void_p
    systems = ctypes.CDLL(ctypes.util.find_library("m") or "libm.so.6").fmod
    assert library.address() == ctypes.cast(systems, ctypes.c_void_p).value


@needs_zig
def test_the_doctor_names_the_wheel(bare_path, empty_cache):
    bare_path()
    for name in "C compiler", "C++ compiler":
        assert "from the ziglang wheel" in checks.CHECKS[name].attempt()


def test_an_entry_whose_file_cannot_be_run_is_loaded_from_a_copy(empty_cache):
    binary = toolchain.build("int answer(void) { return 42; }", [])
    assert provenance.split(binary)[0] != binary
    _, path = cache.save(key := "a" * 24, binary, {})
    (entry,) = cache.entries(key)
    path.unlink()
    assert entry.load().answer() == 42


@pytest.mark.parametrize("is_a_link", [False, True])
def test_the_compiler_behind_a_launcher_is_known_too(is_a_link, bare_path, monkeypatch, tmp_path):
    folder = bare_path()
    launcher, real = program_at(tmp_path / "ccache"), folder / "gcc"
    program_at(real)
    if is_a_link:
        (tmp_path / "gcc").symlink_to(launcher)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{folder}")
    else:
        monkeypatch.setenv("CC", f"{launcher} gcc")
    record = provenance.record({"C": compilers.require()})
    assert provenance.is_current(record)
    real.write_text("#!/bin/sh\n# A newer version\n")
    assert not provenance.is_current(record)


def test_the_machine_is_examined_again_with_another_compiler(run, compiler, empty_cache):
    program = "from headrace.api import driver; print(driver.machine('cpu').has_fma)"
    if run(program, CC=compiler()) != "True":
        pytest.skip("needs a processor with fused multiply-add")
    without = compiler('set -- "$@" -U__FMA__ -U__ARM_FEATURE_FMA')
    assert run(program, CC=without) == "False"
