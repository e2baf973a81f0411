"""What a program makes of annotated numbers, of types as examples, and of scalar outputs."""

import numpy as np
import pytest

import headrace as hr
from tests.support import assert_same

N = hr.symbol("N")


def classes(a, flag: bool, n: int, x: float):
    local: float = 0.1
    return a * local, flag is True, type(n), isinstance(x, np.generic), a * x, a.astype(np.int8) + n


@pytest.mark.parametrize("numbers", [(True, 2, 0.5), (False, True, np.float64(0.5))])
def test_numbers_of_the_annotated_class_stay_as_they_are(numbers):
    a = np.ones(3, np.float32)
    assert_same(hr.program(classes)(a, *numbers), classes(a, *numbers))


def test_graph_for_no_call_takes_pythons_classes():
    a = np.ones(3, np.float32)
    assert_same(hr.program(classes).to_sdfg(a)(a, True, 2, 0.5), classes(a, True, 2, 0.5))


def test_type_equals_its_dtype_both_ways():
    real = hr.float32
    program = hr.program(lambda x: (real == x.dtype, x.dtype == real, real != x.dtype))
    assert program(np.ones(1, np.float32)) == (True, True, False)
    assert program(np.ones(1)) == (False, False, True)


@pytest.mark.parametrize("decorator", [hr.program, hr.jit])
def test_type_of_an_array_serves_as_an_example(decorator):
    @decorator
    def fill(a, b):
        a[:] = b.sum()

    a = np.zeros(6)
    fill.to_sdfg(hr.data.Array(hr.float64, [6]), b=hr.int32[N])(a, np.ones(4, np.int32))
    assert a.tolist() == [4] * 6


def test_graph_leaves_a_symbol_free():
    @hr.program
    def ramp(step):
        return np.arange(N) * step

    assert ramp.to_sdfg(2.0)(3.0, N=3).tolist() == [0, 3, 6]


@hr.program
def twice(x: hr.float64, y: hr.float64):
    with hr.tasklet:
        a << x
        b >> y
        b = 2 * a


@hr.program
def handed_on(x: hr.float64, y: hr.float64):
    twice(x, y=y)


@pytest.mark.parametrize("callee", [twice, handed_on])
def test_output_of_a_callee_reaches_what_was_passed(callee):
    @hr.program
    def caller(out: hr.float64[3]):
        scalar, variable = hr.define_local_scalar(hr.float64), 0.0
        callee(1.0, scalar)
        callee(2.0, variable)
        callee(3.0, out[2])
        items = [0.0]
        callee(4.0, items[0])
        out[0], out[1] = scalar, variable + items[0]

    caller(out := np.zeros(3))
    assert out.tolist() == [2, 12, 6]


def test_copies_take_volumes_and_resolutions():
    @hr.program
    def negatives(x: hr.float64[N], kept: hr.float64[N], total: hr.float64[1]):
        queue = hr.define_stream(hr.float64)
        for i in hr.map[0:N]:
            if x[i] < 0:
                x[i] >> queue(-1)
                x(1)[i] >> total(-1, lambda a, b: a + b)[0]
        queue(-1) >> kept

    negatives(np.array([1.0, -2.0, -4.0]), kept := np.zeros(3), total := np.ones(1))
    assert (sorted(kept), total[0]) == ([-4, -2, 0], -5)


def test_output_that_unpacking_would_lose_is_refused():
    with pytest.raises(hr.CompileError, match="the output y"):
        hr.program(lambda out: twice(*(1.0, out[0])))(np.zeros(1))
