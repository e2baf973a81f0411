"""Builds for macOS and for musl, which are not run, and systems that tell little of themselves."""

import platform
import struct
import sys

import numpy as np
import pytest

import headrace as hr
from headrace.runtime import binder, compilers, host, toolchain, zig
from headrace.runtime.ranks import native
from tests.support import sample
from tests.toolchain.support import needs_zig

_MACH_O_LIBRARY_FOR_ARM = struct.pack("<II", 0xFEEDFACF, 0x0100000C), struct.pack("<I", 6)


def model(u, a, z, half, steps):
    for _ in range(steps):
        u[1:-1] += 0.1 * (u[:-2] - 2 * u[1:-1] + u[2:])
    wide = steps * steps % 1_000_003
    return np.exp(u).max(), np.linalg.solve(a @ a, a), np.sqrt(z) ** z, half * 3, wide


def program():
    args = sample(99_999), sample(40, 40), sample(9, dtype=complex), sample(9, dtype="f2"), 3
    return hr.jit(model)._job(args, {}).program()


def is_for_apples_arm(binary):
    return (binary[:8], binary[12:16]) == _MACH_O_LIBRARY_FOR_ARM


@needs_zig
def test_the_runtime_and_a_program_build_for_macos(monkeypatch, empty_cache):
    monkeypatch.setenv("CC", f"{zig.NAME} -target aarch64-macos")
    built = program()
    assert all(map(is_for_apples_arm, (binder.binary(), native.binary(), built.build())))
    assert is_for_apples_arm(toolchain.build('#include "simulator/simulator.c"', []))
    # Linked like a user's code, each name that it needs must be in Apple's libSystem.
    for source in built.source, '#include "ranks/runtime.c"', '#include "cuda/runtime.c"', _POOL:
        assert is_for_apples_arm(toolchain.build_user_code({"C": source}, built._flags()))
    with pytest.raises(hr.CompileError, match="sched_getcpu"):
        toolchain.build_user_code(
            {"C": "int sched_getcpu(void); int f(void) { return sched_getcpu(); }"}, []
        )


_POOL = '#include "pool.h"\nvoid *entry(void) { return hr_run_in_pool; }'


@needs_zig
def test_the_runtime_and_a_program_compile_with_musls_headers(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", f"{zig.NAME} -target x86_64-linux-musl")
    (tmp_path / "program.c").write_text(f'{program().source}#include "clock.h"\n')
    options = "-std=c11", "-D_DEFAULT_SOURCE", "-DOBJECT_HEAD=16", f"-I{toolchain.INCLUDE}", "-O0"
    for file in "program.c", *(toolchain.INCLUDE / x for x in ("binder.c", "ranks/runtime.c")):
        done = compilers.require().run([*options, "-w", "-c", str(file), "-o", "any.o"], tmp_path)
        assert done.returncode == 0, done.stderr


def test_a_machine_that_hides_its_processor_shares_no_binaries(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(host, "_PROCESSORS", tmp_path / "absent")
    monkeypatch.setattr(host, "_CACHES", tmp_path / "absent")
    names = set()
    for node in "one", "other":
        monkeypatch.setattr(platform, "node", lambda node=node: node)
        names.add(host.processor.__wrapped__())
    assert len(names) == 2
    assert host.cache_bytes.__wrapped__(1) == 32 << 10


def test_a_mac_is_asked_through_sysctl(monkeypatch):
    """This simulates the answers of an M1."""
    numbers = {"l1dcachesize": 128 << 10, "l2cachesize": 12 << 20, "cpusperl2": 4}
    answers = {f"hw.perflevel0.{x}": y.to_bytes(4, sys.byteorder) for x, y in numbers.items()}
    answers["machdep.cpu.brand_string"] = b"Apple M1\0"
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(host, "_sysctl", lambda name: answers.get(name, b""))
    assert "Apple M1" in host.processor.__wrapped__()
    assert [*map(host.cache_bytes.__wrapped__, (1, 2))] == [128 << 10, 3 << 20]
