"""The example and the benchmark command."""

import json
import re
import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import headrace as hr
from benchmarks import (
    crowd,
    limits,
    memory,
    operators,
    ranks,
    report,
    scaling,
    speed,
    suite,
    time_tiling,
    timing,
)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads memory use from /proc")


def table(capsys):
    """The cells of the rows that were printed, without the heading."""
    lines = [x for x in capsys.readouterr().out.splitlines() if x.startswith("|")]
    return [line.strip("| ").split(" | ") for line in lines[2:]]


def test_the_example_checks_itself(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / "heat.py")["main"](size=40, steps=5)
    assert "match NumPy's" in capsys.readouterr().out


def test_the_benchmark_prints_a_table(capsys, tmp_path):
    options = "--size=small", "--tools=headrace", "--markdown", f"--save={tmp_path / 'times.json'}"
    assert not speed.main(["heat_block_3d", *options])
    saved = json.loads((tmp_path / "times.json").read_text())["heat_block_3d"]
    assert saved["headrace"].keys() == saved["numpy"].keys() == {"seconds", "compile"}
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


@on_linux
def test_ranks_are_timed(capsys, monkeypatch):
    monkeypatch.setattr(ranks.importlib.util, "find_spec", lambda _: None)  # Leaves Devito out.
    assert not ranks.main(["--size=small"])
    assert re.search(r"2 ranks \|.*\| 1 \| 0.01 \|", capsys.readouterr().out)


def test_operators_are_timed(capsys):
    assert not operators.main(["acoustic_so8", "--size=small", "--alone"])
    ((problem, tool, _, _, peak),) = table(capsys)
    assert (problem, tool) == ("`acoustic_so8`", "Headrace")
    assert 10 < float(peak) < 1000


@on_linux
def test_memory_is_measured_beyond_the_arguments(capsys):
    assert not memory.main(["haversine", "--size=small"])
    ((kernel, *peaks),) = table(capsys)
    assert kernel == "`haversine`"
    assert all(float(peak) < 1 for peak in peaks)


def test_scaling_is_measured(capsys):
    assert not scaling.main(["julia_escape", "--size=small"])
    assert [row[:2] for row in table(capsys)] == [["`julia_escape`", "loops"]]


@pytest.mark.parametrize("name", scaling.NAMES)
def test_resized_arguments_fit_their_kernel(name):
    module = suite.load(name)
    base, large = (scaling.resized(module.arguments("small"), k) for k in (1, 10))
    assert {np.size(y) / np.size(x) for x, y in zip(base, large, strict=True)} == {1, 10}
    module.kernel(*large)


def test_a_crowd(capsys):
    assert not crowd.main(["heat_block_3d", "--size=small"])
    assert [row[0] for row in table(capsys)] == ["`heat_block_3d`"]


def test_time_tiling_can_be_left_out(capsys):
    module = suite.load("fdtd_lossy_2d")
    function, arguments = hr.jit(module.kernel), module.arguments("small")
    with time_tiling.untiled():
        untiled = function.source(*arguments)
    assert untiled != function.source(*arguments)
    assert not time_tiling.main(["heat_block_3d", "--size=small"])
    assert [row[0] for row in table(capsys)] == ["`heat_block_3d`"]


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(limits, "measure_machine", lambda: limits.Limits(1e9, {4: 2e9, 8: 1e9}))


def test_the_machine_is_measured():
    found = limits.measure_machine(memory_bytes=1 << 20, order=20)
    assert found.peaks.keys() == {need.width for need in limits.NEEDS.values()}


def test_every_kernel_has_a_limit(capsys, machine):
    limits.main([])
    rows = {row[0].strip("`"): row[3:] for row in table(capsys)}
    assert list(rows) == list(limits.NEEDS) == suite.NAMES
    assert rows["layer_norm"] == ["461", "memory"]
    assert rows["gray_scott"] == ["2,353", "arithmetic"]


def test_the_report_has_a_table_and_a_chart(capsys, tmp_path, machine):
    failed = {"error": "did not run"}
    times = {"numpy": 8.0, "jax": 3.0, "numba": 5.0, "headrace": 0.9216}
    ran = {tool: {"seconds": x, "compile": 1.5} for tool, x in times.items()}
    saved = {"layer_norm": ran | {"dace": failed}, "kmeans": ran | {"headrace": failed}}
    (path := tmp_path / "times.json").write_text(json.dumps(saved))
    report.main([str(path), f"--chart={tmp_path / 'chart.svg'}"])
    assert table(capsys) == [["`layer_norm`", "8,000", "JAX", "3,000", "922", "3.26", "2.0", "1.5"]]
    assert "layer_norm" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    path.write_text("[]")
    with pytest.raises(SystemExit):
        report.main([str(path)])
    assert "is not a file of timings" in capsys.readouterr().err
