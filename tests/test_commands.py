"""The example and the benchmark command."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from benchmarks import speed, suite, timing


def test_the_example_checks_itself(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / "heat.py")["main"](size=40, steps=5)
    assert "match NumPy's" in capsys.readouterr().out


def test_the_benchmark_prints_a_table(capsys):
    assert not speed.main(["heat_block_3d", "--size=small", "--tools=headrace", "--markdown"])
    heading, _, row, count, *_ = capsys.readouterr().out.splitlines()
    assert heading.startswith("| time (ms) | numpy | headrace |")
    assert row.startswith("| heat_block_3d |")
    assert count.startswith("| kernels run | 1 of 1 | 1 of 1 |")


def test_a_tool_has_a_time_limit(tmp_path):
    assert timing.measure("heat_block_3d", "numpy", "small", str(tmp_path), 0).failure == "timeout"


def test_selection_by_name_and_group():
    chosen = suite.select(["kmeans", "stencil"])
    assert {"kmeans", "gray_scott"} <= set(chosen) < set(suite.select([]))
    with pytest.raises(LookupError, match="the groups are"):
        suite.select(["stencils"])


def test_differences_are_noticed():
    a = np.array([1.0, 2.0, np.nan])
    assert not suite.difference((a, None), (a * (1 + 1e-14), None))
    for wrong in (a * (1 + 1e-7), a[:2], np.float32(a), np.nan_to_num(a), None):
        assert suite.difference([a], [wrong])
