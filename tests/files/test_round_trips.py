"""What is saved comes back the same."""

import enum
import sys
from collections import namedtuple
from dataclasses import dataclass, replace

import numpy as np
import pytest

import headrace as hr
from benchmarks import suite
from headrace.expr import FLOAT64, Const, Expr, Symbol, apply, type_of
from headrace.ir import Graph, Let, Library, Return, Source, walk
from headrace.transforms import MapTiling, Refusal
from headrace.transforms.core.base import Settings
from tests.support import sample
from tests.sweeps import sampled
from tests.transforms.support import behaves, sdfg_of

N = hr.symbol("N")
WEIGHTS = np.arange(4.0)
Pair = namedtuple("Pair", "low high")


class Side(enum.Enum):
    LEFT = "left"


class TooLarge(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Filter(Library):
    taps: tuple[complex, ...]
    side: Side
    gain: Expr | float
    extra: object = None


def reloaded(sdfg, path):
    sdfg.save(path)
    content, loaded = path.read_bytes(), hr.SDFG.from_file(path)
    loaded.save(path)
    assert path.read_bytes() == content
    return loaded


def sdfg_with(*body, parameters=()):
    return hr.SDFG(Graph("made", parameters, (), body), Settings())


@pytest.mark.parametrize("name", sampled(suite.NAMES[::3], 3))
def test_kernels_before_and_after_optimizing(name, path):
    module = suite.load(name)
    sdfg = hr.jit(module.kernel).to_sdfg(*module.arguments("small"))
    assert repr(reloaded(sdfg, path)) == repr(sdfg)
    loaded = reloaded(sdfg.optimize(), path)
    assert repr(loaded) == repr(sdfg)
    assert [x.source for x in walk(loaded._graph.body)] == [
        x.source for x in walk(sdfg._graph.body)
    ]


def extremes(a, b):
    if a.sum() > 100:
        raise TooLarge("no more than 100")
    found = [x for x in (a @ b).ravel() if x > 0]
    return Pair(a.min(), np.sort(a, axis=0)), found, Side.LEFT, {"näme": a[::2].T}


def test_results_errors_and_c_stay(path):
    a, b = sample(20, 20), sample(20, 20, seed=1)
    sdfg = sdfg_of(extremes, a, b).optimize()
    loaded = reloaded(sdfg, path)
    assert loaded.source() == sdfg.source()
    pair, found, side, named = loaded(a, b=b)
    assert type(pair) is Pair and np.array_equal(pair.high, np.sort(a, axis=0))
    assert np.allclose(found, extremes(a, b)[1])
    assert side is Side.LEFT and named["näme"].base is not None
    with pytest.raises(TooLarge, match="no more than 100"):
        loaded(a + 1, b)


@hr.callback
def middle(a) -> hr.float64:
    return np.median(a)


@hr.program
def above_middle(a: hr.float64[N], out: hr.float64[N + 1]):
    limit = middle(a)
    for i in hr.map[0:N]:
        with hr.tasklet:
            x << a[i]
            y >> out(1, lambda old, new: old + 2 * new)[N]
            y = x > limit


def test_a_program_with_a_callback_and_a_history(path):
    sdfg = above_middle.to_sdfg().apply(MapTiling((4,)))
    loaded, out = reloaded(sdfg, path), np.zeros(10)
    loaded(np.arange(9.0), out)
    assert out[-1] == 8
    assert repr(above_middle.to_sdfg().replay(loaded.history)) == repr(sdfg)


def test_settings_and_history_stay(path):
    jitted = hr.jit(lambda a: a.sum(), strict=True, libraries={"Reduce": "portable"})
    sdfg = jitted.to_sdfg(sample(30)).simplify()
    loaded = reloaded(sdfg, path)
    assert loaded.history == sdfg.history
    assert loaded._settings == replace(sdfg._settings, notes=[])
    behaves(loaded, lambda a: a.sum(), sample(30), natively=False)


def test_a_captured_array_becomes_an_argument(path):
    loaded = reloaded(sdfg_of(lambda a: a * WEIGHTS, sample(4)), path)
    assert np.array_equal(loaded(np.ones(4), WEIGHTS=-WEIGHTS), -WEIGHTS)
    with pytest.raises(TypeError, match="missing the argument WEIGHTS"):
        loaded(np.ones(4))


@pytest.mark.parametrize("code", "?bBhHiIlLefdgFDG")
def test_constants_are_exact(code, path):
    type = type_of(code)
    if type.is_inexact:
        info, real = np.finfo(code), type.real.dtype.type
        values = [np.nan, np.inf, -np.inf, -0.0, real(1) / 3, info.max, info.smallest_subnormal]
        if type.kind == "c":
            values = np.array([*values, *values[::-1]], real).view(code)
    else:
        values = type.limits
    lets = [Let(Symbol(f"x{k}", type), Const(x, type)) for k, x in enumerate(values)]
    loaded = reloaded(sdfg_with(*lets), path)
    assert [x.value for x in loaded._graph.body] == [x.value for x in lets]


def test_shared_and_deep_expressions_stay_small(path):
    x = start = Symbol("x", FLOAT64)
    for _ in range(900):
        x = apply("hypot", x, x)
    loaded = reloaded(sdfg_with(Return(["value", 0, "f"], (x,)), parameters=(start,)), path)
    assert loaded._graph.body[0].values[0] is x
    assert path.stat().st_size < 50_000


def test_a_users_library_node(path):
    source = Source("caf\udce9 */\n.py", 3)
    node = Filter((), (), (1, 0.5j, -np.inf), Side.LEFT, Const(2, FLOAT64), source=source)
    (loaded,) = reloaded(sdfg_with(node), path)._graph.body
    assert (type(loaded), loaded.source) == (Filter, source)
    assert (loaded.taps, loaded.side, loaded.gain) == (node.taps, node.side, node.gain)
    with pytest.raises(ValueError, match=r"cannot save made.*extra of Filter@0.*ndarray"):
        sdfg_with(Filter((), (), (), Side.LEFT, 1.0, WEIGHTS)).save(path)


def test_what_is_public_is_saved_by_its_public_name(path):
    def checked(a):
        if a[0] < 0:
            raise Refusal("negative")

    loaded = reloaded(sdfg_of(checked, sample(3)), path)
    assert '"headrace.transforms:Refusal"' in path.read_text()
    # Where the first release had that class, and so what it wrote.
    path.write_text(path.read_text().replace("transforms:Refusal", "transforms.base:Refusal"))
    for sdfg in (loaded, hr.SDFG.from_file(path)):
        with pytest.raises(Refusal, match="negative"):
            sdfg(-np.ones(3))


def test_what_is_internal_is_refused(path):
    with pytest.raises(ValueError, match=r"templates:kinds, which is internal"):
        sdfg_with(Return(["call", "headrace.runtime.templates:kinds"])).save(path)
    with pytest.raises(ValueError, match="cannot hold a node of the class Library"):
        sdfg_with(Library((), ())).save(path)


def test_loading_imports_nothing(path, monkeypatch):
    path.with_name("unloaded.py").write_text("def answer():\n    return 42\n")
    monkeypatch.syspath_prepend(path.parent)
    sdfg_with(Filter((), (), (), Side.LEFT, 1.0)).save(path)
    path.write_text(path.read_text().replace(f"{__name__}:Filter", "unloaded:Filter"))
    with pytest.raises(ValueError, match="'unloaded:Filter', which is not defined; import its"):
        hr.SDFG.from_file(path)
    sdfg_with(Return(["call", "unloaded:answer"])).save(path)
    loaded = hr.SDFG.from_file(path).compile()
    assert "unloaded" not in sys.modules
    assert loaded() == 42
    del sys.modules["unloaded"]


def test_what_has_no_importable_name_is_refused(path):
    class Local(Exception):
        pass

    def checked(a):
        if a[0] < 0:
            raise Local

    with pytest.raises(ValueError, match=r"trips.py:\d+.*<locals>.Local, which cannot be imported"):
        sdfg_of(checked, sample(3)).save(path)
    assert not path.exists()
