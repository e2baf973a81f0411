import functools
import operator

import numpy as np
import pytest

import headrace as hr
from headrace.frontend import translate
from headrace.ir import walk
from headrace.library import Reduce
from tests.support import agree, sample


def fold(function, a):
    return functools.reduce(function, a)


def operators_of_reduce_nodes(function, dtype, strict=False):
    graph = translate(fold, (function, sample(40, dtype=dtype)), {}, strict).graph
    return [node.op.name for node in walk(graph.body) if isinstance(node, Reduce)]


@pytest.mark.parametrize(
    ("function", "dtype", "name"),
    [
        (lambda x, y: x + y, int, "add"),
        (lambda x, y: y * x, complex, "multiply"),
        (lambda x, y: x if x >= y else y, int, "maximum"),
        (lambda x, y: x ^ y, np.uint8, "bitwise_xor"),
        (operator.and_, bool, "bitwise_and"),
        (np.maximum, float, "maximum"),
        (min, int, "minimum"),
        (max, float, "fmax"),
    ],
)
def test_a_fold_by_a_standard_operator_is_a_reduce_node(function, dtype, name):
    assert operators_of_reduce_nodes(function, dtype) == [name]


@pytest.mark.parametrize(
    "function",
    [
        operator.add,
        operator.sub,
        lambda x, y: x + x,
        lambda x, y: x + y + 1,
        lambda x, y: max(y, x),
    ],
)
def test_other_folds_stay_loops(function):
    assert operators_of_reduce_nodes(function, float) == []


def test_a_strict_fold_stays_a_loop():
    assert operators_of_reduce_nodes(operator.add, float, strict=True) == []


def test_strict_statistics_have_the_bits_of_numpy():
    def statistics(a):
        return a.sum(), a.mean(1), a.std(0), np.cumsum(a, 1), np.add.reduceat(a, [0, 90], 1)

    a = sample(20, 300, dtype=np.float32)
    agree(statistics, a, tolerance=0, using=hr.jit(statistics, strict=True))
