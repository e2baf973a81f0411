import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.expr import (
    FLOAT64,
    INT64,
    OPS,
    TRUE,
    Const,
    Symbol,
    apply,
    cast,
    evaluate,
    floor_divide,
    index,
    less,
    linear_in,
    remainder,
    substitute,
    type_of,
)

n, m = Symbol("n"), Symbol("m")

# Pairs of an index and the Python function of n and m that it must equal.
indices = st.recursive(
    st.sampled_from([(n, lambda x, y: x), (m, lambda x, y: y)])
    | st.integers(-5, 5).map(lambda c: (index(c), lambda x, y: c)),
    lambda inner: st.one_of(
        st.builds(lambda p, q: (p[0] + q[0], lambda *v: p[1](*v) + q[1](*v)), inner, inner),
        st.builds(lambda p, q: (p[0] - q[0], lambda *v: p[1](*v) - q[1](*v)), inner, inner),
        st.builds(lambda p, q: (p[0] * q[0], lambda *v: p[1](*v) * q[1](*v)), inner, inner),
        st.builds(
            lambda p, c: (floor_divide(p[0], c), lambda *v: p[1](*v) // c), inner, st.integers(1, 4)
        ),
        st.builds(
            lambda p, c: (remainder(p[0], c), lambda *v: p[1](*v) % c), inner, st.integers(1, 4)
        ),
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(indices, st.integers(-9, 9), st.integers(-9, 9))
def test_canonical_form_keeps_the_value(pair, x, y):
    expression, function = pair
    assert evaluate(expression, {n: x, m: y}) == function(x, y)
    assert substitute(expression, {n: index(x), m: index(y)}) is index(function(x, y))


def test_equal_polynomials_are_one_object():
    assert (n + 1) * (n - 1) is n * n - 1
    assert floor_divide(4 * n + 6, 2) is 2 * n + 3
    assert less(n, n + 1) is TRUE


def test_constants_are_told_apart_by_their_bits():
    assert Const(0.0, FLOAT64) is not Const(-0.0, FLOAT64)
    assert Const(np.nan, FLOAT64) is Const(np.nan, FLOAT64)


def test_wrapping_integers_are_not_simplified_like_indices():
    x = Symbol("x", INT64)
    larger = apply("less", x, apply("add", x, Const(1, INT64)))
    assert evaluate(larger, {x: 2**63 - 1}) is False


def test_only_casts_that_keep_the_value_cancel():
    x = Symbol("x", type_of(np.float32))
    assert cast(cast(x, FLOAT64), x.type) is x
    assert cast(cast(x, type_of(np.float16)), x.type) is not x


def test_linear_part():
    assert linear_in(n * m + 2 * n + m, n) == (m + 2, m)
    assert linear_in(n * n, n) is None
    assert linear_in(n + floor_divide(n, 2), n) is None


def test_every_ufunc_row_has_a_spelling_for_each_loop_kind():
    for op in OPS.values():
        if isinstance(op.evaluate, np.ufunc) and not op.name.startswith("logical_"):
            codes = {loop[0] for loop in op.evaluate.types} & set("?bBlLfdD")
            assert all(op.spelling(type_of(code)) for code in codes), op
