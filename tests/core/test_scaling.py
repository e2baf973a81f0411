"""The compiler's work is counted in calls, which unlike time are the same on every run."""

import cProfile
import pstats
import runpy

import numpy as np

import headrace as hr

STATEMENTS = (
    "x = x * 0.5 + a[{k} % 8]",
    "b[1:] += {k} * a[:-1]",
    "t{k} = np.sin(a) * x; x = t{k}.sum()",
    "a = np.maximum(a, b * x) - {k}",
)


def compile_cost(count, folder):
    body = "".join(f"    {STATEMENTS[k % 4].format(k=k)}\n" for k in range(count))
    path = folder / f"long_{count}.py"
    path.write_text(f"import numpy as np\ndef long(a, b, x):\n{body}    return a, x\n")
    function = hr.jit(runpy.run_path(str(path))["long"])
    with cProfile.Profile() as profile:
        source = function.source(np.ones(20), np.ones(20), 1.0)
    return pstats.Stats(profile).total_calls, len(source)


def test_ten_times_the_statements_cost_about_ten_times_as_much(tmp_path):
    compile_cost(4, tmp_path)  # Loads the compiler.
    short, long = compile_cost(40, tmp_path), compile_cost(400, tmp_path)
    assert all(large < 13 * small for small, large in zip(short, long, strict=True))
