"""A second `hr.jit` of a function knows only what the disk does, like a new process."""

import errno
import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace.runtime import cache, host, toolchain
from tests.support import agree

A = np.arange(4.0)
DOUBLE = """
def double(a):
    return 2 * a
print(hr.jit(double)(np.arange(3)))
"""
PROGRAM = """
from collections import namedtuple
GAIN = 2.0
Pair = namedtuple("Pair", "x y")

def helper(a, power=1):
    return a**power + 1

def make(offset):
    def f(a, scale=3):
        return helper(a) * GAIN + offset * scale + Pair(0, a).x
    return f

f = make(5)
"""


def double(a):
    return 2 * a


def call_anew(function=double):
    agree(function, A, using=hr.jit(function))


def entries_of(function):
    return [entry.path for entry in cache.entries(hr.jit(function)._variants.key(function))]


def test_a_second_process_needs_no_compiler(run, empty_cache):
    program = DOUBLE + "import sys\nprint(*sys.modules)"
    heavy = {"headrace.frontend", "headrace.ir", "headrace.expr", "islpy", "scipy"}
    assert "headrace.frontend" in run(program).split()
    result, modules = run(program).splitlines()
    assert result == "[0 2 4]"
    assert not heavy & set(modules.split())


def test_a_second_process_still_calls_blas_and_lapack(run, empty_cache):
    """It takes the machine record from the cache, and so optimizes before it loads a target."""
    code = """
import numpy as np, headrace as hr

def solved(a):
    return np.linalg.solve(a @ a, a)

text = hr.jit(solved).source(np.eye(40, dtype=np.{}))
assert "_matmul(" in text and "hr_solve" in text
"""
    for dtype in ("float64", "float32"):
        run(code.format(dtype))


def test_notices_each_change_to_the_source(module, builds, empty_cache):
    for _ in range(2):
        call_anew(module(PROGRAM).f)
    assert len(builds) == 1
    changes = {
        "+ 1": "+ 2", "2.0": "2.5", "make(5)": "make(6)", "scale=3": "scale=4",
        "power=1": "power=2", "* GAIN": "/ GAIN", '"x y"': '"y x"',
    }  # fmt: skip
    for old, new in changes.items():
        call_anew(module(PROGRAM.replace(old, new)).f)
    assert len(builds) == 1 + len(changes)


def test_notices_changes_while_running(module):
    program = module(PROGRAM)
    f, compiled = program.f, hr.jit(program.f)
    for owner, name, value in [
        (program, "GAIN", 2.0),
        (program, "GAIN", -1.0),
        (program, "helper", double),
        (f, "__defaults__", (7,)),
        (f.__closure__[0], "cell_contents", 0.5),
    ]:
        setattr(owner, name, value)
        agree(f, A, using=compiled)


def test_notices_another_compiler_processor_or_option(builds, empty_cache, compiler, monkeypatch):
    call_anew()
    monkeypatch.setenv("CC", compiler())
    call_anew()
    compiler("# An upgrade in place.")
    call_anew()
    monkeypatch.setattr(host, "processor", lambda: "another")
    call_anew()
    call_anew()
    assert len(builds) == 4
    hr.jit(double, strict=True)(A)
    assert len(builds) == 5


def test_notices_another_version(run, tmp_path):
    copy = shutil.copytree(Path(hr.__file__).parent, tmp_path / "headrace")
    program = "from headrace.runtime import cache\nprint(cache.environment_key())"
    assert run(program) == cache.environment_key()
    text = (copy / "__init__.py").read_text()
    (copy / "__init__.py").write_text(text.replace(hr.__version__, "99.0"))
    assert run(program) != cache.environment_key()


def test_is_private(empty_cache):
    call_anew()
    assert entries_of(double)
    for path in (empty_cache, *empty_cache.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_ignores_a_folder_that_others_can_write(empty_cache, builds):
    call_anew()
    empty_cache.chmod(0o777)
    with pytest.warns(UserWarning, match="other users can write"):
        hr.jit(double)(A)
    assert len(builds) == 2


def test_eight_processes_at_once(start, empty_cache):
    for child in [start(DOUBLE) for _ in range(8)]:
        assert child.communicate(timeout=300) == ("[0 2 4]\n", "")
    assert len(entries_of(double)) == 1
    assert not list(empty_cache.glob("*.partial"))


def test_survives_a_kill_while_building_or_writing(start, run, empty_cache, compiler, tmp_path):
    kill_caller = 'if [ "$KILL" ] && grep -qs hr_run program.c; then kill -9 $PPID; exit; fi'
    variables = {"CC": compiler(kill_caller), "TMPDIR": str(tmp_path)}
    assert start(DOUBLE, KILL="1", **variables).wait(300) == -signal.SIGKILL
    kill_before_rename = "import os\nos.replace = lambda *_: os.kill(os.getpid(), 9)"
    assert start(kill_before_rename + DOUBLE, **variables).wait(300) == -signal.SIGKILL
    (partial,) = empty_cache.glob("*.partial")
    os.utime(partial, (0, 0))
    assert run(DOUBLE, **variables) == "[0 2 4]"
    assert not partial.exists()


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"?" + data[1:]]
)
def test_rebuilds_a_damaged_entry(damage, empty_cache, builds):
    call_anew()
    (path,) = entries_of(double)
    data = path.read_bytes()
    path.unlink()  # This process has the old file mapped.
    path.write_bytes(damage(data))
    call_anew()
    call_anew()
    assert len(builds) == 2


def failing(code):
    def fail(*args, **keywords):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize(
    ("operation", "code"),
    [
        ("pathlib.Path.mkdir", errno.EROFS),
        ("tempfile.mkstemp", errno.EACCES),
        ("os.replace", errno.ENOSPC),
    ],
)
def test_works_when_it_cannot_be_written(operation, code, empty_cache, monkeypatch):
    monkeypatch.setattr(operation, failing(code))
    call_anew()
    assert not [x for x in empty_cache.rglob("*") if x.is_file()]


def test_is_read_from_a_read_only_disk(empty_cache, builds, monkeypatch):
    call_anew()
    for operation in ("os.mkdir", "os.utime", "tempfile.mkstemp"):
        monkeypatch.setattr(operation, failing(errno.EROFS))
    call_anew()
    assert len(builds) == 1


def test_a_full_temporary_folder_is_explained(empty_cache, monkeypatch):
    monkeypatch.setattr("tempfile.mkdtemp", failing(errno.ENOSPC))
    with pytest.raises(hr.CompileError, match=r"No space left.*\nSet TMPDIR"):
        hr.jit(double)(A)


def test_evicts_the_least_recently_used(empty_cache, monkeypatch):
    binary = toolchain.build("int nothing;", [])
    monkeypatch.setattr(cache, "MAX_BYTES", int(3.5 * len(binary)))
    keys = [letter * 24 for letter in "abcdefgh"]
    for age, key in enumerate(keys):
        name, _ = cache.store(key, binary, {})
        os.utime(empty_cache / name, (age, age))
        next(cache.entries(keys[0])).load()
    assert [key[0] for key in keys if list(cache.entries(key))] == ["a", "f", "g", "h"]
