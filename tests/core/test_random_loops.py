"""Random loops that carry scalars give exactly Python's results under the CPU's schedule."""

import random
import runpy

import numpy as np
import pytest

from tests.core.schedules import lowered
from tests.machines import shrunk
from tests.support import outcome_of

_TERMS = ["a[i]", "-a[i]", "abs(a[i])", "b[i]", "a[i] * b[i]", "a[i - 1]", "p", "a[k]", "out[i]"]
_COSTLY = ["np.floor(np.exp(a[i]) * 0.9)", "np.floor(np.tanh(s) * 2.5)"]
_TESTS = ["{x} > m", "m <= {x}", "{x} < m", "a[i] > a[k]", "a[i] <= a[k]", "b[i] > 0", "i != 3"]
_TESTS += ["i < 4", "{x} > m and b[i] > 0", "not {x} <= m", "c % 2 == 0"]
_STATEMENTS = ["m = {x}", "m = {x}; k = i", "k = i", "m = max(m, {x})", "m = min({x}, m)", "c += 1"]
_STATEMENTS += ["s += {x}", "s = {x} - s", "p = {x}", "out[i] = {x}", "out[i] = s", "out[c] = {x}"]
_STATEMENTS += ["out[i] = out[i - 1] + {x}", "out[0] += {x}", "b[i] = {x}", "out[i] = m", "c = i"]
_JUMPS = ["break", "continue"]
_HEADS = [
    ("for i in range(n):", ""),
    ("for i in range(1, n, 2):", ""),
    ("for i in range(n - 1, -1, -1):", ""),
    ("i = 0\n    while i < n:", "i += 1"),
    ("i = 0\n    while i != n:", "i += 1"),
    ("i = n - 1\n    while 0 <= i:", "i -= 2"),
]


def program(seed):
    rng = random.Random(seed)
    (head, step), lines = rng.choice(_HEADS), []
    for _ in range(rng.randint(1, 3)):
        x = rng.choice(_TERMS + _COSTLY)
        one, other = (rng.choice(_STATEMENTS + _JUMPS[: 2 - bool(step)]) for _ in range(2))
        forms = [[one], [f"if {rng.choice(_TESTS)}: {one}"]]
        forms += [forms[1], [*forms[1], f"else: {other}"]]
        lines += [line.format(x=x) for line in rng.choice(forms[one in _JUMPS :])]
    start = rng.choice(["0", "0.0", "-np.inf", "np.inf", "b[0]"])
    body = "".join(f"        {line}\n" for line in (*lines, step))
    return (
        "import numpy as np\ndef loop(a, b, out):\n"
        f"    n, m, s, p, k, c = len(a), {start}, 0.0, 0.0, 0, 0\n"
        f"    {head}\n{body}    return m, s, p, k, c\n"
    )


def check(seed, folder):
    (path := folder / f"loop{seed}.py").write_text(program(seed))
    function, rng = runpy.run_path(str(path))["loop"], np.random.default_rng(seed)
    for n in (13, int(rng.integers(0, 4))):
        a, b, out = (rng.integers(-3, 4, size).astype(float) for size in (n, n + 1, n + 1))
        a[rng.random(n) < 0.1 * (seed % 3 == 0)] = np.nan
        expected, actual = (outcome_of(f, (a, b, out)) for f in (function, lowered(function, 3)))
        if isinstance(expected[0], Exception):
            assert type(actual[0]) is type(expected[0]), path.read_text()
        else:
            assert not isinstance(actual[0], Exception), path.read_text()
            assert [*map(type, actual[0])] == [*map(type, expected[0])], path.read_text()
            np.testing.assert_equal(np.array(actual[0]) + 0.0, np.array(expected[0]) + 0.0)
            np.testing.assert_array_equal(*(np.concatenate(x[1]) for x in (actual, expected)))


@pytest.mark.parametrize(
    "first", [0, 25, *(pytest.param(x, marks=pytest.mark.slow) for x in range(50, 300, 25))]
)
def test_random_loops(first, tmp_path):
    with shrunk():
        for seed in range(first, first + 25):
            check(seed, tmp_path)
