"""Cells in a real IPython shell."""

from textwrap import dedent

import pytest

SHELL = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.user_ns["seen"] = seen = []
for cell in ["import numpy as np, headrace as hr; X = np.array([0.5, 1.5])", *{cells!r}]:
    shell.run_cell(cell, store_history=True).raise_error()
print([x.tolist() for x in seen])
"""
HELPER = "def helper(a):\n    return a + 1\n"
FUNCTION = "@hr.jit\ndef f(a):\n    return helper(np.abs(a))\n"
PROGRAM = "@hr.program\ndef p(a: hr.float64[2]):\n    t: hr.{}[2]\n    t[:] = a\n    return t\n"


@pytest.fixture
def notebook(run, tmp_path):
    """Runs cells, and gives the arrays that they append to `seen`."""

    def notebook(*cells):
        script = SHELL.format(cells=[*map(dedent, cells)])
        return eval(run(script, IPYTHONDIR=str(tmp_path / "ipython")).splitlines()[-1])

    return notebook


def test_cells_that_run_again(notebook):
    call = "seen.append(f(X))"
    cells = HELPER, FUNCTION, call, HELPER.replace("+", "-"), call, FUNCTION, HELPER, call
    assert notebook(*cells) == [[1.5, 2.5], [-0.5, 0.5], [1.5, 2.5]]


def test_cells_of_magics(notebook):
    magics = "%%time", "%%capture", "%%timeit -n 1 -r 1", "%%prun -q", "%%capture\n%%time"
    cells = [f"{magic}\n\n{HELPER}{FUNCTION}seen.append(f(X))" for magic in magics]
    line = "%time seen.append(hr.jit(lambda a: 2 * a)(X))"
    assert notebook(*cells, line) == [*[[1.5, 2.5]] * len(magics), [1, 3]]


def test_cells_that_differ_only_in_a_local_annotation(notebook):
    whole, real = (f"%%time\n{PROGRAM.format(x)}" for x in ("int32", "float64"))
    cells = whole, "first = p", real, "seen += p(X), first(X)", whole, "seen.append(p(X))"
    assert notebook(*cells) == [[0.5, 1.5], [0, 1], [0, 1]]


def test_cells_go_to_workers(notebook):
    send = "seen += Parallel(n_jobs=2)(delayed(g)(X) for g in (f, p))"
    assert notebook(
        "from joblib import Parallel, delayed",
        *(HELPER, f"%%time\n{FUNCTION}", f"%%time\n{PROGRAM.format('int32')}", send),
        *(f"%%time\n{HELPER.replace('+', '-')}", f"%%time\n{PROGRAM.format('float64')}", send),
    ) == [[1.5, 2.5], [0, 1], [-0.5, 0.5], [0.5, 1.5]]


def test_a_lambda_goes_to_a_worker_as_an_argument(notebook):
    assert notebook(
        "from joblib import Parallel, delayed\n@hr.jit\ndef twice(f, a):\n    return f(f(a))",
        "seen += Parallel(n_jobs=2)([delayed(twice)(lambda a: 3 * a, X)])",
    ) == [[4.5, 13.5]]


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload(notebook, write, mode):
    path = write(HELPER + FUNCTION + PROGRAM.format("int32"))

    def edit(old, new):
        return f"""
            path.write_text(path.read_text().replace({old!r}, {new!r}))
            os.utime(path, (path.stat().st_atime, (later := later + 10)))
        """

    call = "seen += f(X), wrapped(X)"
    assert notebook(
        f"%load_ext autoreload\n%autoreload {mode}",
        f"import os, pathlib, time\npath, later = pathlib.Path({str(path)!r}), time.time()",
        f"from {path.stem} import f, p, helper\nwrapped = hr.jit(helper)",
        *(call, edit("a + 1", "a - 1"), call, edit("np.abs(a)", "-a"), call),
        *("seen.append(p(X))", edit("int32", "float64"), "seen.append(p(X))"),
    ) == [*[[1.5, 2.5]] * 2, *[[-0.5, 0.5]] * 2, [-1.5, -2.5], [-0.5, 0.5], [0, 1], [0.5, 1.5]]
