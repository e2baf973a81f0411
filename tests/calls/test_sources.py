"""Wherever a function was written, and whatever it is called."""

import linecache
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from tests.support import agree

A = np.arange(4.0)


@pytest.mark.parametrize(
    "how",
    [{"encoding": "utf-8-sig"}, {"newline": "\r\n"}, {"encoding": "utf-8-sig", "newline": "\r\n"}],
)
def test_byte_order_marks_and_line_endings(module, how, empty_cache):
    agree(
        module("def f(é):\n    '''Two\n    lines.'''\n    return é + \\\n        1\n", **how).f, A
    )


@pytest.mark.parametrize("edit", ["a - 1", "a + 2", "a + ("])
def test_a_file_that_changed_after_import_is_refused(module, edit, empty_cache):
    program = module("def f(a):\n    return a + 1\n")
    path = Path(program.__file__)
    path.write_text(path.read_text().replace("a + 1", edit))
    with pytest.raises(hr.CompileError, match="has changed since"):
        hr.jit(program.f)(A)


def test_a_file_that_changed_and_was_reloaded(module, empty_cache):
    program = module("def f(a):\n    return a + 1\n")
    agree(program.f, A)
    path = Path(program.__file__)
    assert linecache.getlines(str(path))
    path.write_text(path.read_text().replace("a + 1", "a - 10"))
    program.__spec__.loader.exec_module(program)
    agree(program.f, A)


def test_names_and_strings_never_become_code(module):
    text = '*/ "\n#error injected\n/* %s %n \\ ??/'
    program = module(f"""
        def hr_run(call, part, hr_accepts, int64_t, table):
            NULL = free = malloc = __attribute__ = _Bool = isnan = size_t = call[0] + part
            signbit, sizeof, fuel, pool, 变量 = NULL + 1, free + 2, malloc + 3, _Bool + 4, isnan + 5
            out = np.zeros(int64_t)
            for restrict in range(int64_t):
                out[restrict] = signbit * sizeof + fuel * pool + 变量 + __attribute__ + size_t
            if hr_accepts < 0:
                raise ValueError({text!r})
            return out + table[{text!r}], {text!r}
    """)
    function = program.hr_run
    function.__name__ = function.__qualname__ = text
    compiled, table = hr.jit(function), {text: np.ones(3)}
    agree(function, A, 1.0, 1, 3, table, using=compiled)
    with pytest.raises(ValueError) as caught:
        compiled(A, 1.0, -1, 3, table)
    assert caught.value.args == (text,)
    assert "#error" not in compiled.source(A, 1.0, 1, 3, table)
