"""A second process runs no pass, however the program is compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from headrace.api import driver

# Those that need no front end come first, to show that they import none.
WAYS = "operator tuned_operator function loaded graph transformed built nested on_a_device"

pytestmark = pytest.mark.xdist_group(__name__)


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    cache = str(tmp_path_factory.mktemp("cache"))
    return [
        json.loads(
            subprocess.check_output(
                [sys.executable, "-m", "tests.calls.starts", *WAYS.split()],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"HEADRACE_CACHE_DIR": cache, "PYTHONHASHSEED": seed},
                timeout=400,
            )
        )
        for seed in "12"
    ]


@pytest.mark.parametrize("way", WAYS.split())
def test_nothing_is_compiled_again(way, processes):
    cold, warm = (x[way] for x in processes)
    assert cold["counts"]["passes"] and cold["counts"]["builds"]
    assert ("equations" in cold["counts"]) == way.endswith("operator")
    assert warm["counts"] == {}
    assert warm["result"] == cold["result"]


def test_no_compiler_is_imported(processes):
    parts = "frontend", "targets", "transforms.pipelines", "fd.statements"
    heavy = {"islpy", *(f"headrace.{x}" for x in parts)}
    cold, warm = (set(x["loaded"]["modules"]) for x in processes)
    assert heavy - {"islpy"} <= cold and not heavy & warm


@pytest.mark.parametrize(
    "source",
    [
        "f.source(a)",
        "f.to_sdfg(a, simplify=False).optimize().source()",
        "f.to_sdfg(a, simplify=False).apply(ExpandLibrary()).source()",
    ],
)
def test_a_new_program_gets_blas_when_only_the_machine_is_cached(source, run, empty_cache):
    driver.machine("cpu")
    program = f"""
        from headrace.transforms import ExpandLibrary
        f, a = hr.jit(lambda a: a @ a), np.ones((300, 300))
        print("blas.h" in {source})
    """
    assert run(program) == "True"


def test_library_nodes_are_validated_with_no_other_import(run):
    program = """
        from headrace.ir import Graph
        from headrace.library import Copy
        try:
            hr.SDFG(Graph("empty", (), (), (Copy((), ()),)), None).validate()
        except ValueError:
            print("refused")
    """
    assert run(program) == "refused"
