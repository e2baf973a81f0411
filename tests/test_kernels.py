import pytest

import headrace as hr
from benchmarks import suite


@pytest.mark.parametrize("name", suite.NAMES)
def test_matches_numpy(name):
    module = suite.load(name)
    expected_args, args = module.arguments("small"), module.arguments("small")
    expected, actual = module.kernel(*expected_args), hr.jit(module.kernel)(*args)
    assert suite.difference((expected, expected_args), (actual, args)) == ""
