import ast
import contextlib
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings

from headrace.frontend.emitter import Emitter
from tests.differential.aftermath import assert_left_alike
from tests.differential.engines import judge
from tests.differential.programs import numbered_recipe, recipes, write_program
from tests.differential.shrinking import shrink
from tests.differential.traits import TRAITS
from tests.differential.worker import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


@pytest.mark.parametrize("trait", ["plain", *TRAITS])
def test_random_programs_agree_with_numpy(trait, worker):
    outcomes = []

    @settings(
        max_examples=8 if trait in TRAITS else 25,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(recipes(*TRAITS.keys() & {trait}))
    def check(recipe):
        note(source := write_program(recipe))
        verdict = worker.judge(source)
        assert verdict.outcome != "fault", f"{verdict.cause}\n{verdict.details}"
        outcomes.append(verdict.outcome)

    check()
    assert outcomes.count("agreed") >= (0.5 if trait in TRAITS else 0.75) * len(outcomes)


def test_a_planted_fault_is_found_and_cut_down(tmp_path, monkeypatch):
    """Here the fault is to forget that an assignment's two sides may overlap."""
    monkeypatch.setattr(Emitter, "sharers", lambda *_: set())
    head, keyword, _ = write_program(numbered_recipe(0, 0, ())).partition("def program")
    body = "(a, b, c, k, s):\n    k += 1\n    a[:] = a[::-1] + a[::-1]\n    return k\n"
    paths = (tmp_path / f"program_{number}.py" for number in itertools.count())

    def fails(source):
        (path := next(paths)).write_text(source)
        return judge(path, ["unoptimized"]).outcome == "fault"

    assert fails(head + keyword + body)
    assert shrink(head + keyword + body, fails).endswith("s):\n    a[:] = a[::-1]\n")


_STOPPING = """
def program(a, out):
    for i in range(len(a)):
        assert a[i] > 0
        out[i] {} a[i]
    out[0] = 9
"""


@pytest.mark.parametrize(
    ("sign", "left", "is_allowed"),
    [
        ("=", [1, 0, 0], True),
        ("=", [1, 0, 3], True),  # A later iteration's value, in a pure output.
        ("+=", [1, 0, 3], False),
        ("=", [0, 0, 3], False),  # An earlier one is missing.
        ("=", [1, -2, 0], False),  # The failing one went on.
        ("=", [9, 0, 0], False),  # So did the program.
    ],
)
def test_what_an_exception_may_leave(sign, left, is_allowed):
    (function,), a = ast.parse(_STOPPING.format(sign)).body, np.array([1, -2, 3])
    actual, expected, args = ((a, np.array(x)) for x in (left, [1, 0, 0], [0, 0, 0]))
    with contextlib.nullcontext() if is_allowed else pytest.raises(AssertionError):
        assert_left_alike(actual, expected, function, {}, args)
