"""The Stencil node and its transformations, on graphs built by hand."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest

from headrace.expr import FLOAT64, ONE, ZERO, Const, apply, index
from headrace.ir import Alloc, Container, Map, Source, Tasklet, Window, validate, walk
from headrace.ir.interpreter import interpret
from headrace.library.stencil import StencilDraft
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.core.base import Settings
from headrace.transforms.core.matching import candidates
from headrace.transforms.stencils.absorb_map import StencilAbsorbMap
from headrace.transforms.stencils.fusion import StencilFusion
from tests.core.graphs import a, b, graph, i, m, n
from tests.support import sample

RULES = [7.0, "copy", "nearest", "wrap", "shrink"]
SHAPES = [(0, 3), (1, 1), (2, 3), (6, 7)]
FIRST, SECOND = [(-1, 0), (0, 2), (1, -1)], [(0, 0), (-2, 1), (1, 0)]
t = Container("t", FLOAT64, (n, m), (0, 1))


def weighted(output, rule, reads):
    """A stencil in which each pair of a window and an offset has its own weight."""
    draft, rule = StencilDraft(), rule if isinstance(rule, str) else Const(rule, FLOAT64)
    terms = (
        apply("multiply", draft.read(window, rule, offset).value, Const(weight, FLOAT64))
        for weight, (window, offset) in enumerate(reads, 1)
    )
    return draft.finish(functools.reduce(functools.partial(apply, "add"), terms), output, Source())


def between(source, target, rule, offsets):
    return weighted(target.whole, rule, [(source.whole, offset) for offset in offsets])


def by_definition(u, out, rule, offsets):
    def element(p, q):
        if ((q >= 0) & (q < u.shape)).all():
            return u[*q]
        nearest = np.clip(q, 0, np.array(u.shape) - 1)
        others = {"copy": u[p], "nearest": u[*nearest], "wrap": u[*q % u.shape], "shrink": np.nan}
        return others.get(rule, rule)

    new = np.empty_like(out)
    for p in np.ndindex(u.shape):
        new[p] = sum(w * element(p, np.add(p, o)) for w, o in enumerate(offsets, 1))
    return np.where(np.isnan(new), out, new)


def run(program, shape):
    expanded = ExpandLibrary()(program, Settings())
    validate(expanded)
    arrays = [sample(*shape, seed=seed) for seed in range(2)]
    interpret(expanded, arrays)
    return arrays


def rewritten(program, transformation):
    """Asserts that it leaves one stencil, which gives the same bits."""
    (match,) = candidates(program, transformation, Settings())
    assert match.refusal is None
    (node,) = match._result.body
    for shape in SHAPES:
        np.testing.assert_array_equal(run(match._result, shape), run(program, shape))
    return node


def refusal(program, transformation):
    (match,) = candidates(program, transformation, Settings())
    return match.refusal


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("target", [0, 1], ids=["in place", "apart"])
def test_expansion(rule, target):
    for shape in SHAPES:
        before = [sample(*shape, seed=seed) for seed in range(2)]
        after = run(graph(between(a, (a, b)[target], rule, FIRST)), shape)
        expected = by_definition(before[0], before[target], rule, FIRST)
        np.testing.assert_array_equal(after[target], expected)


@pytest.mark.parametrize("rule", RULES)
def test_interior_has_no_tests(rule):
    body = ExpandLibrary()(graph(between(a, b, rule, FIRST)), Settings()).body
    interior = next(node for node in walk(body) if isinstance(node, Tasklet))
    assert not any(word in repr(interior.value) for word in ("where", "imum", "%"))
    assert len(body) == (1 if rule == "shrink" else 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boundaries": ("mirror",)}, "boundary condition 'mirror'"),
        ({"offsets": (((1,),),)}, r"cannot read a at \(1,\)"),
        ({"inputs": (replace(a.whole, shape=(m, n)),)}, "cannot read a of"),
        ({"formula": a.at(ZERO, ZERO)}, "more than its inputs"),
    ],
)
def test_malformed_node(change, message):
    with pytest.raises(ValueError, match=message):
        replace(between(a, b, "wrap", FIRST), **change)


def chain(first, second, *middle, target=b, offsets=FIRST):
    return graph(
        Alloc(t), between(a, t, first, offsets), *middle, between(t, target, second, SECOND)
    )


@pytest.mark.parametrize(("first", "second"), list(itertools.product(RULES, RULES)))
def test_fusion_is_exact_or_refused(first, second):
    if first == "shrink":
        assert "border of t" in refusal(chain(first, second), StencilFusion())
    elif second == "wrap" != first:
        assert "does not wrap around a" in refusal(chain(first, second), StencilFusion())
    else:
        assert (-1, 0) in [x.offset for x in rewritten(chain(first, second), StencilFusion()).reads]


def test_fusion_composes_offsets():
    node = rewritten(chain("wrap", "wrap", target=a), StencilFusion())
    assert node.offsets == (tuple(sorted({(p + r, q + s) for p, q in FIRST for r, s in SECOND})),)


@pytest.mark.parametrize("first", ["shrink", "copy"])
def test_a_pointwise_stencil_fuses_under_any_condition(first):
    node = rewritten(chain(first, "wrap", offsets=[(0, 0)]), StencilFusion())
    assert node.boundaries[0] == "wrap"


def test_fusion_refuses_what_comes_between():
    store = Tasklet(a.at(ZERO, ZERO), Const(1, FLOAT64))
    assert "may change" in refusal(chain("wrap", "wrap", store), StencilFusion())
    peek = Tasklet(b.at(ZERO, ZERO), t.at(ZERO, ZERO))
    assert "nothing else" in refusal(chain("wrap", "wrap", peek), StencilFusion())


def row(container, at):
    return Window(container.at(index(at), ZERO), ((ZERO, ONE),), (m,))


@pytest.mark.parametrize("rule", RULES)
def test_absorbing_a_map(rule):
    reads = [(row(a, i + k), (o,)) for k, o in [(-1, 1), (0, -2), (1, 0), (1, -1)]]
    program = graph(Map(i, ONE, n - 1, (weighted(row(b, i), rule, reads),)))
    node = rewritten(program, StencilAbsorbMap())
    assert len(node.windows) == 1
    assert {(0, 1), (1, -2), (2, 0), (2, -1)} <= set(node.offsets[0])


def test_absorbing_rows_that_stay_or_run_backwards():
    reads = [(row(a, k), (1,)) for k in (0, n - 1 - i, n - 2 - i)]
    program = graph(Map(i, ZERO, n - 1, (weighted(row(b, i), "wrap", reads),)))
    assert rewritten(program, StencilAbsorbMap()).offsets == (((0, 1),), ((0, 1), (1, 1)))


def test_absorbing_refuses_uneven_slices():
    node = weighted(row(b, i), "wrap", [(row(a, i * i), (1,))])
    assert "evenly spaced" in refusal(graph(Map(i, ZERO, n, (node,))), StencilAbsorbMap())
