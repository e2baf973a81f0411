"""The CPU target for aarch64, with the pool's threads, under QEMU on a processor without SVE."""

import numpy as np
import pytest

from benchmarks import suite
from headrace.runtime import binder
from headrace.runtime.ranks import native
from tests import machines
from tests.support import sample
from tests.sve.emulator import COMPILER, Emulated, agree, needs_emulator
from tests.test_semantics import CASES, label, raised_by
from tests.toolchain import test_generated_code as programs

pytestmark = needs_emulator
_FAMILIES = ("control_flow", "dependences", "floats", "fusion", "integers", "promotion")
_FUNCTIONS = [*dict.fromkeys(x for x, _ in CASES if label(x).startswith(_FAMILIES))]
_STEP, _ELF_AARCH64 = 5, 183


@pytest.fixture(autouse=True)
def machine():
    """The cross compiler has no BLAS to link."""
    with machines.machine_with(
        has_fma=True, vector_bytes=16, implementations=("fusible", "portable")
    ):
        yield


def agree_on_arm(function, *args):
    return agree(function, *args, target="cpu", lengths=[None])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", _FUNCTIONS[::_STEP], ids=label)
def test_semantics(function):
    args = next(make() for owner, make in CASES if owner is function)
    if error := raised_by(function, args):
        with pytest.raises(error):
            Emulated(function, *args, target="cpu")(None, *args)
    else:
        agree_on_arm(function, *args)


@pytest.mark.parametrize("name", ["black_scholes", "gray_scott", "kmeans", "packet_checksums"])
def test_kernel_in_tiles_and_threads(name):
    module = suite.load(name)
    with machines.shrunk():
        emulated = agree_on_arm(module.kernel, *module.arguments("small"))
    assert "hr_run_parts" in emulated.source


def test_a_large_map_runs_in_neons_vectors():
    def totals(x, k):
        return x * x + 1, x.sum(), x.min(), k.max(), (x > 4).any()

    emulated = agree_on_arm(totals, sample(200_001), sample(200_001, dtype=np.int8))
    assert "fmul\tv" in emulated.instructions() and "hr_run_parts" in emulated.source


def test_the_runtime_builds(monkeypatch, empty_cache):
    monkeypatch.setenv("CC", COMPILER)
    machine_numbers = {int.from_bytes(x.binary()[18:20], "little") for x in (binder, native)}
    assert machine_numbers == {_ELF_AARCH64}


def test_float16():
    def converted(*args):
        return Emulated(programs.conversions, *args, target="cpu")(None, *args)

    programs.assert_converts_as_numpy(converted)


def test_extremes():
    agree_on_arm(programs.extremes, programs.awkward_rows(np.float64))
