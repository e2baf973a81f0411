"""Random equations, with the answers of Devito 4.8.23. `tools/devito_comparison` stores them."""

import json

import pytest

from headrace import fd
from tools.devito_comparison.__main__ import SAMPLE
from tools.devito_comparison.cases import COMPILED
from tools.devito_comparison.running import agree, answers

STORED = json.loads(SAMPLE.read_text())


def differing(axes, expected, compiles):
    actual = dict(zip(expected, answers(fd, axes, list(expected), compiles), strict=True))
    return {x: (expected[x], actual[x]) for x in expected if not agree(expected[x], actual[x])}


@pytest.mark.parametrize(("family", "axes"), [(x, axes) for x in STORED for axes in STORED[x]])
def test_family(family, axes):
    assert not differing(axes, STORED[family][axes], family in COMPILED)


@pytest.mark.parametrize(("family", "count"), [("term", 40), ("solved", 10), ("tensor", 5)])
def test_operators_compute_the_stencils(family, count):
    assert not differing("xy", dict([*STORED[family]["xy"].items()][:count]), compiles=True)
