"""A probe tells a missing feature from a failed attempt."""

import warnings

import numpy as np
import pytest

import headrace as hr
from headrace.runtime import compilers, features, toolchain
from tests.toolchain.support import has_openmp

NO_MEMORY = "echo 'cc: fatal error: cannot execute: Cannot allocate memory' >&2; exit 1"


def double(a):
    return 2 * a


def on(flag, commands):
    return f'case "$*" in *{flag}*) {commands};; esac'


@pytest.mark.parametrize("failure", [NO_MEMORY, "kill -9 $$", "exit 0"])
def test_a_failed_attempt_is_an_error_and_leaves_nothing(
    failure, compiler, monkeypatch, tmp_path, empty_cache
):
    (fault := tmp_path / "fault").touch()
    monkeypatch.setenv("CC", compiler(on("=native", f"if [ -e {fault} ]; then {failure}; fi")))
    with pytest.raises(hr.CompileError, match=r"the C compiler \S+ failed"):
        hr.jit(double)(np.ones(3))
    assert not list(empty_cache.glob("*.so"))
    fault.unlink()
    assert hr.jit(double)(np.ones(3)).tolist() == [2] * 3
    assert "=native" in "".join(toolchain.features().flags)


def test_a_single_failure_decides_nothing(compiler, monkeypatch, tmp_path):
    once = f"if mkdir {tmp_path}/failed 2>&-; then echo 'bad value native' >&2; exit 1; fi"
    monkeypatch.setenv("CC", compiler(on("=native", once)))
    assert "=native" in "".join(toolchain.features().flags)
    assert (tmp_path / "failed").exists()


def test_only_the_flags_that_a_compiler_refuses_are_left_out(compiler, monkeypatch):
    usual = toolchain.features()
    unknown = usual.tuning[-1]
    refusals = (on(x, f"echo 'error: unknown: {x}' >&2; exit 1") for x in ("native", unknown))
    monkeypatch.setenv("CC", compiler("\n".join(refusals)))
    found = toolchain.features()
    assert (
        found.flags == () and unknown not in found.tuning and found.tuning[:2] == usual.tuning[:2]
    )
    assert hr.jit(double)(np.ones(3)).tolist() == [2] * 3


def test_openmp_is_not_missing_because_an_attempt_failed(compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler(on("-fopenmp", NO_MEMORY)))
    with pytest.raises(hr.CompileError, match="Cannot allocate memory"):
        features.has_openmp(compilers.require())


def test_a_tasklet_that_lacked_openmp_is_built_again_once_it_is_there(
    compiler, monkeypatch, tmp_path, empty_cache
):
    def count(a: hr.int64[1]):
        with hr.tasklet(hr.Language.C):
            y >> a[0]
            """y = 0;
            #pragma omp parallel num_threads(3) reduction(+ : y)
            y += 1;"""

    def threads_in_a_new_process():
        features.has_openmp.cache_clear()
        with warnings.catch_warnings(record=True, action="always") as caught:
            hr.program(count)(a := np.zeros(1, np.int64))
        return a[0], ["has no OpenMP" in str(x.message) for x in caught]

    if not has_openmp():
        pytest.skip("this compiler has no OpenMP")
    (absent := tmp_path / "absent").touch()
    refusal = f"[ $x = -fopenmp -a -e {absent} ] && echo 'ld: cannot find -lomp' >&2 && exit 1"
    monkeypatch.setenv("CC", compiler(f"for x; do {refusal}; done"))
    assert threads_in_a_new_process() == (1, [True])
    assert threads_in_a_new_process() == (1, [])
    absent.unlink()
    assert threads_in_a_new_process() == (3, [])
