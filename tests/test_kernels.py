import numpy as np
import pytest

import headrace as hr
from benchmarks import suite
from headrace.runtime import cache
from headrace.targets.base import Program
from tests.support import agree

_LONG = 300  # An axis of this length makes a call a large one.


def shortened(args):
    """`args` with the first one's rows cut short, and every other axis of that extent."""
    extent = len(args[0])

    def cut(array):
        return array[tuple(slice(_LONG if n == extent else n) for n in array.shape)].copy()

    return [cut(x) if isinstance(x, np.ndarray) else x for x in args]


@pytest.mark.parametrize("name", suite.NAMES)
def test_matches_numpy_with_the_code_of_each_size(name, monkeypatch):
    """A large call has its short axes compiled in, so it may run other code than a small one."""
    module, built, build = suite.load(name), [], Program.build
    monkeypatch.setattr(cache, "entries", lambda key: [])  # One variant may suit both sizes.
    monkeypatch.setattr(Program, "build", lambda self: built.append(self.source) or build(self))
    agree(module.kernel, *module.arguments("small"), using=hr.jit(module.kernel))
    large = module.arguments("large")
    if (code := hr.jit(module.kernel).source(*large)) not in built:
        agree(module.kernel, *shortened(large), using=hr.jit(module.kernel))
    assert built[-1] == code
