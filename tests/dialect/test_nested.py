"""SDFGs and library functions as nodes of other graphs."""

from typing import NamedTuple

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Alloc, Callback, Check, Library, Loop, Map
from headrace.library.nested import Nested
from headrace.transforms.cleanup.expand_library import ExpandLibrary, InlineSDFG
from headrace.transforms.loops.loop_to_map import LoopToMap
from tests.support import agree, interpreted, sample
from tests.transforms.support import behaves, nodes, refuses, sdfg_of


def scale_into(x, gain, y):
    y[:] = gain * x


def statistics(x):
    total = 0
    for value in x:
        total += value
    return x - x.mean(), [total, len(x)], x[::-1]


def flat_ramp(a):
    flat = a.reshape(-1)
    flat += np.arange(a.size)


def product(a, b, out):
    out[:] = a @ b


def first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i
    return -1


def nests(outer, inner, examples, *args, natively=False, raises=None):
    """Asserts that `outer(inner, *args)` does the same with an SDFG in place of `inner`."""
    sdfg = sdfg_of(inner, *examples)

    def compiled(*values):
        return outer(sdfg, *values)

    using = hr.jit(compiled) if natively else interpreted(compiled)
    agree(lambda *values: outer(inner, *values), *args, using=using, raises=raises)
    return sdfg_of(compiled, *args)


VECTORS = sample(12), 2.0, sample(12, seed=1)


def test_a_call_is_one_node_that_inlines_onto_the_callers_windows():
    def outer(f, a, b):
        for i in range(len(a)):
            f(a[i, ::-1], i, y=b[:, i])

    args = sample(11, 13), sample(13, 11)
    sdfg = nests(outer, scale_into, VECTORS, *args, natively=True)
    assert [node.name for node in nodes(sdfg, Nested)] == ["scale_into"]
    sdfg.apply(InlineSDFG).apply(LoopToMap)
    assert not nodes(sdfg, Nested | Check | Loop)
    behaves(sdfg, lambda *values: outer(scale_into, *values), *args, natively=False)


def test_inner_library_nodes_get_the_callers_windows():
    def outer(f, a, b):
        f(a[1].T, a[0, :, ::2], b[::-1, 1:])

    examples = sample(4, 5), sample(5, 3), sample(4, 3)
    sdfg = nests(outer, product, examples, sample(2, 6, 8), sample(8, 5), natively=True)
    assert [type(x).__name__ for x in nodes(sdfg.apply(InlineSDFG), Library)] == ["MatMul"]


def test_results_keep_their_types_and_views_stay_views():
    nests(lambda f, a: f(a[1]), statistics, [sample(5)], sample(3, 7), natively=True)


@pytest.mark.parametrize("limit", [0.0, 9.0])
def test_a_return_leaves_only_the_inner_graph(limit):
    def outer(f, a, limit):
        return [f(a[0], limit), f(a[1], limit) + 1]

    nests(outer, first_above, [sample(5), 0.0], sample(2, 9), limit)


@pytest.mark.parametrize(("step", "copies"), [(1, 0), (2, 1)])
def test_only_a_graph_that_needs_dense_memory_gets_a_copy(step, copies):
    def outer(f, a):
        f(a[1, :, ::step])

    sdfg = nests(outer, flat_ramp, [sample(3, 4)], sample(2, 3, 6), natively=True)
    allocated = [x for x in nodes(sdfg.apply(InlineSDFG), Alloc) if len(x.container.shape) == 2]
    assert len(allocated) == copies


def test_operands_on_one_array_must_lie_apart():
    inner = sdfg_of(scale_into, *VECTORS)

    @hr.jit
    def outer(a, rows):
        inner(a[rows[0]], 3.0, a[rows[1]])

    outer(a := np.ones((3, 4)), np.array([0, 2]))
    assert a[:, 0].tolist() == [1, 1, 3]
    with pytest.raises(ValueError, match="x and y of scale_into overlap"):
        outer(a, np.array([1, 1]))


def test_swapped_arrays_are_told_apart_by_their_addresses():
    def outer(f, u, v, steps):
        for _ in range(steps):
            f(u, 0.5, v)
            u, v = v, u

    sdfg = nests(outer, scale_into, VECTORS, sample(6), sample(6, seed=1), 3, natively=True)
    assert nodes(sdfg.apply(InlineSDFG), Callback)


def test_shapes_and_guards_are_checked():
    scale, third = sdfg_of(scale_into, *VECTORS), sdfg_of(lambda x: x[2], sample(5))
    with pytest.raises(ValueError, match=r"y of scale_into must have the shape \[3\], not \[4\]"):
        interpreted(lambda x, y: scale(x, 1.0, y))(sample(3), sample(4))
    with pytest.raises(ValueError, match="was made on the assumption"):
        interpreted(lambda x: third(x))(sample(2))


class Negative(Exception):
    pass


def test_an_inner_error_survives_although_no_result_is_used():
    def require_positive(x):
        if x.min() < 0:
            raise Negative("below zero")

    def outer(f, x):
        f(x)

    nests(outer, require_positive, [sample(4)], sample(9), natively=True, raises=Negative)


class Grid(NamedTuple):
    values: np.ndarray
    spacing: float


WEIGHTS = np.arange(40.0)


def test_parts_of_arguments_and_captured_arrays_are_passed():
    def weigh(grid, mode):
        return Grid(grid.values * WEIGHTS[: len(grid.values)], grid.spacing / len(mode))

    examples = Grid(sample(5), 1.0), "ab"
    nests(lambda f, x: f(Grid(x, 0.5), "ab"), weigh, examples, sample(7), natively=True)
    with pytest.raises(hr.CompileError, match="was made for mode with 'ab', not 'c'"):
        nests(lambda f, x: f(Grid(x, 0.5), "c"), weigh, examples, sample(7))


@pytest.mark.parametrize(
    ("outer", "message"),
    [
        (lambda f, x: f(x, 1.0), "missing the argument y"),
        (lambda f, x: f(x, 1.0, x, z=1), "has no argument z"),
        (lambda f, x: f(x, 1j, x), "gain of scale_into must be a number of type float64"),
        (lambda f, x: f(x > 0, 1.0, x), "x of scale_into must be an array of float64, not of bool"),
        (lambda f, x: f(x[None], 1.0, x), "must have 1 dimensions, not 2"),
        (lambda f, x: f(1.0, 1.0, x), "must be an array, not float"),
    ],
)
def test_wrong_arguments_are_named(outer, message):
    with pytest.raises(hr.CompileError, match=message):
        sdfg_of(outer, sdfg_of(scale_into, *VECTORS), sample(3))


@pytest.mark.parametrize(
    ("inner", "message"),
    [(lambda x: x[x > 0], "depends on data"), (lambda x: x.reshape(-1), "may share memory")],
)
def test_results_that_cannot_be_copied_out_are_refused(inner, message):
    with pytest.raises(hr.CompileError, match=message):
        sdfg_of(lambda f, x: f(x), sdfg_of(inner, sample(3, 4)), sample(3, 4))


def test_a_caller_notices_that_the_handle_has_changed():
    def fill(x, count):
        x[:count] = 1

    inner = sdfg_of(fill, sample(9), 2).replace("count", 2)

    def outer(x):
        inner(x)
        return x.sum()

    compiled = hr.jit(outer)
    assert compiled(np.zeros(9)) == 2
    inner.undo().replace("count", 5)
    assert compiled(np.zeros(9)) == hr.jit(outer)(np.zeros(9)) == 5


@hr.library_node
def axpy(a, x, y):
    y += a * x


@axpy.implementation("backwards")
def axpy_backwards(a, x, y):
    if x.ndim != 1:
        raise TypeError("for vectors only")
    for i in range(len(x) - 1, -1, -1):
        y[i] += a * x[i]


def rows(a, x):
    axpy(2, x, y=a[1])
    axpy(0.5, a[:, :-1], a[:, 1:])


def test_a_library_function_is_a_named_node():
    args = sample(3, 5), sample(5)
    sdfg = sdfg_of(rows, *args)
    assert [x.label.partition("@")[0] for x in sdfg.matches(InlineSDFG)] == ["axpy", "axpy"]
    assert "a[1, 0:" in sdfg.matches(InlineSDFG)[0].text
    behaves(sdfg, rows, *args)


def test_an_implementation_is_chosen_by_option_or_by_transformation():
    args = sample(3, 5), sample(5)
    chosen = hr.jit(rows, libraries={"axpy": ["backwards", "portable"]})
    agree(rows, *args, using=chosen)
    assert len(nodes(chosen.to_sdfg(*args).apply(ExpandLibrary), Loop)) == 1
    sdfg = sdfg_of(rows, *args).apply(ExpandLibrary("backwards"))
    assert (len(nodes(sdfg, Loop)), len(nodes(sdfg, Map))) == (1, 0)
    refuses(sdfg, InlineSDFG("backwards"), "not one of")
    with pytest.raises(hr.CompileError, match="no implementation of axpy"):
        hr.jit(rows, libraries={"axpy": "typo"})(*args)


@hr.library_node
def centred(pair, rounds=1):
    x, y = pair
    for _ in range(rounds):
        x = x - x.mean()
    axpy(1.0, x, y)
    return x * WEIGHTS[3], x.max(), y


def test_a_library_function_returns_values_and_calls_others():
    def outer(a):
        return centred((a[0] + 1, a[1, ::-1]), 2)

    agree(outer, sample(2, 6))
    behaves(sdfg_of(outer, sample(2, 6)), outer, sample(2, 7), natively=False)


def test_implementations_must_agree_and_leave_lists_alone():
    @hr.library_node
    def total(x):
        return x.sum()

    @hr.library_node
    def note(items):
        items.append(1)

    total.implementation("rounded")(lambda x: int(x.sum()))
    with pytest.raises(hr.CompileError, match="same types and ranks"):
        sdfg_of(lambda x: total(x), sample(3))
    with pytest.raises(hr.CompileError, match="cannot change a list"):
        sdfg_of(lambda: note([]))
    with pytest.raises(TypeError, match="needs a name"):
        total.implementation(np.sum)


N, M = hr.symbol("N"), hr.symbol("M")


@hr.program
def add_interior(x: hr.float64[N + 2], y: hr.float64[N]):
    y += x[1:-1] * M


def test_symbols_are_inferred_or_given_and_maps_stay_right():
    inner = add_interior.to_sdfg()

    @hr.program
    def outer(a: hr.float64[M, N], each: hr.float64[M, N - 2], total: hr.float64[N - 2]):
        for i in hr.map[0:M]:
            inner(a[i], each[i], M=i)
        for j in hr.map[0:M]:
            inner(a[j], total, M=2 * N)
        for k in hr.map[0:M]:
            axpy(1.0, a[k, 2:], total)
        for m in hr.map[0:M]:
            inner(a[m], each[m % 2], M=0)

    @hr.program
    def first_alone(a: hr.float64[M, N], each: hr.float64[M, N - 2]):
        for i in hr.map[0:M]:  # Above, it is fused with a sum that keeps its order.
            inner(a[i], each[i], M=i)

    sdfg = outer.to_sdfg()
    assert [x.symbol.name for x in nodes(sdfg, Map)] == ["k"]
    assert "i" in [x.symbol.name for x in nodes(first_alone.to_sdfg().optimize(), Map)]
    sdfg.optimize()
    outer(a := sample(900, 302), each := np.zeros((900, 300)), total := np.zeros(300))
    np.testing.assert_allclose(each, a[:, 1:-1] * np.arange(900)[:, None])
    np.testing.assert_allclose(total, (604 * a[:, 1:-1] + a[:, 2:]).sum(0))
    with pytest.raises(hr.CompileError, match="the symbol M is missing"):
        sdfg_of(lambda x: inner(x, x[2:].copy()), sample(5))


def test_callbacks_in_a_nested_graph_keep_their_order():
    seen, outside = [], np.zeros(2)

    @hr.callback
    def note(x):
        seen.append((x.sum(), outside[0]))

    @hr.library_node
    def report(x):
        for i in hr.map[0:2]:
            note(x[i])

    inner = sdfg_of(lambda x: report(x), sample(2, 3))

    @hr.jit
    def outer(x, other):
        other[0] = 1
        inner(x)
        other[0] = 2

    outer(np.ones((2, 3)), outside)
    assert seen == [(3, 1), (3, 1)]
