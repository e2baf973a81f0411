"""Native nodes and persistent transients, in graphs that are made by hand."""

import gc

import numpy as np
import pytest

import headrace as hr
from headrace.expr import FLOAT64, ZERO, Symbol, apply
from headrace.ir import Container, Graph, Map, Native, Return, Source, Tasklet, Window
from headrace.ir.interface import Interface
from headrace.transforms.core.base import Settings

N, i = Symbol("N"), Symbol("i")
a, b = (Container(name, FLOAT64, (N,), (0,)) for name in "ab")
HERE = Source("mine.py", 10)


def sdfg_of(*body, arrays=(a, b), symbols=(N,), persistent=()):
    interface = Interface(tuple(x.name for x in arrays))
    return hr.SDFG(Graph("made", arrays, (), body, symbols, persistent, interface), Settings())


def each(code, **options):
    node = Native((a.at(i),), (Window(b.at(i), (), ()),), ("x", "y"), code, source=HERE, **options)
    return Map(i, ZERO, N, (node,))


def test_c_without_variables_is_inlined():
    sdfg = sdfg_of(each("y = step(x);", global_code="double step(double x) { return x + M_PI; }"))
    x, y = np.arange(200_000.0), np.zeros(200_000)
    sdfg(x, y)
    assert np.array_equal(y, x + np.pi)
    assert "y = step(x);" in sdfg.source()


def test_call_forms_share_globals_and_programs_do_not(capfd):
    options = {"global_code": "int n;", "init_code": "n = 5;", "exit_code": 'dprintf(1, "%d", n);'}
    one, other = (sdfg_of(each("y = ++n;", **options)) for _ in range(2))
    x, y = np.zeros(1), np.zeros(1)
    one(x, y), one(a=x, b=y), one(x, y, N=1)
    assert y[0] == 8
    other(x, y)
    assert y[0] == 6
    del one
    gc.collect()
    assert capfd.readouterr().out == "8"
    del other
    gc.collect()
    assert capfd.readouterr().out == "6"


def test_a_window_with_gaps_is_copied_unless_iterations_share_it():
    step = Symbol("step")
    spaced = Container("b", FLOAT64, (N,), (0,), (step,))
    code = "for (int k = 0; k < n; k++) y[k] += x[k];"
    node = Native((a.whole, N), (spaced.whole,), ("x", "n", "y"), code, source=HERE)
    y = np.ones(6)
    sdfg_of(node, arrays=(a, spaced), symbols=(N, step))(np.arange(3.0), y[::2])
    assert y.tolist() == [1, 1, 2, 1, 3, 1]
    with pytest.raises(hr.CompileError, match=r"mine.py:10.*connector y.*other iterations"):
        sdfg_of(Map(i, ZERO, N, (node,)), arrays=(a, spaced), symbols=(N, step)).compile()


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (each("y = 1;\ny = ) x;"), r"mine\.py:11:.*expected"),
        (each("y = nowhere(x);"), r"mine\.py:10:.*nowhere"),
        (
            each("y = f();", global_code="double f(void);"),
            r'undefined (reference to .|symbol: _?)f|"_f", referenced',
        ),
        (each("y = 1;", global_code="\nint = ;"), r"mine\.py:10, global code:2:"),
    ],
)
def test_errors_name_the_users_line(node, message):
    with pytest.raises(hr.CompileError, match=message):
        sdfg_of(node).compile()


def test_a_missing_cpp_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(hr.CompileError, match=r"needs a C\+\+ compiler.*unset CXX"):
        sdfg_of(each("y = x;", language="CPP")).compile()


def test_a_cpp_exception_is_raised():
    sdfg = sdfg_of(each("if (x < 0) throw 1;\ny = std::sqrt(x);", language="CPP"))
    sdfg(np.array([4.0]), y := np.zeros(1))
    assert y[0] == 2
    with pytest.raises(RuntimeError, match=r"mine\.py:10 threw"):
        sdfg(np.array([-4.0]), y)


def test_a_persistent_transient_is_kept_until_its_shape_changes():
    kept = Container("kept", FLOAT64, (N,), (0,))
    add = Map(i, ZERO, N, (Tasklet(kept.at(i), apply("add", kept.at(i), a.at(i))),))
    result = Return(["value", 0, "a"], (kept.whole,))
    sdfg = sdfg_of(add, result, arrays=(a,), persistent=(kept,))
    first = sdfg(np.ones(2))
    first[0] = 7
    assert sdfg(np.ones(2), N=np.int32(2)).tolist() == [2, 2]
    assert sdfg(first).tolist() == [9, 3]
    assert sdfg(np.ones(3)).tolist() == [1, 1, 1]
    del sdfg
    gc.collect()
    assert first.tolist() == [7, 1]
