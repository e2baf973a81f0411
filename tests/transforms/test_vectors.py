"""Vectorization and fused multiply-add, as users ask for them."""

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Map
from headrace.transforms.arithmetic.fused_multiply_add import FusedMultiplyAdd
from headrace.transforms.loops.loop_to_map import MapToForLoop
from headrace.transforms.parallel.vectors import Vectorization
from tests.transforms.support import behaves, nodes, refuses, sdfg_of
from tests.transforms.test_tiling import grid, interior, with_maps


def axpy(x, y):
    for i in range(len(x)):
        y[i] += 3 * x[i]


def dot(x, y, out):
    for i in range(len(x)):
        out[0] += x[i] * y[i]


@pytest.mark.parametrize(("function", "count"), [(axpy, 2), (dot, 3)])
def test_a_vectorized_map_keeps_its_threads(function, count):
    sdfg = with_maps(function, *(np.ones(20) for _ in range(count))).apply(Vectorization(8))
    assert [node.width for node in nodes(sdfg, Map)] == [8]
    assert "omp simd simdlen(8)" in sdfg.source()
    assert "hr_run_parts" in sdfg.source()
    for n in (3, 37):
        behaves(sdfg, function, *(np.arange(float(n)) for _ in range(count)))


def test_vectorization_refuses():
    def pairs(a, b):
        for i in range(len(a)):
            b[i // 2] += a[i]

    refuses(with_maps(interior, grid(20, 20)), Vectorization, "holds a loop", "i")
    refuses(with_maps(pairs, np.ones(20), np.ones(20)), Vectorization, "several lanes")
    with pytest.raises(ValueError, match="power of two"):
        Vectorization(3)


def test_a_fused_multiply_add_rounds_once():
    sdfg = with_maps(axpy, np.ones(20), np.ones(20)).apply(FusedMultiplyAdd)
    x, y = np.full(5, 1 / 3), -np.ones(5)
    sdfg(x, y)
    assert (y == -(2.0**-54)).all()


def test_a_sum_of_products_is_fused_only_in_order():
    arguments = np.arange(20.0), np.arange(20.0), np.ones(20)
    sdfg = with_maps(dot, *arguments)
    refuses(sdfg, FusedMultiplyAdd, "iterations of the map i meet in out")
    assert "fma" in repr(sdfg.apply(MapToForLoop).apply(FusedMultiplyAdd))
    behaves(sdfg, dot, *arguments, natively=False)


def test_fused_multiply_add_refuses():
    refuses(
        sdfg_of(hr.jit(strict=True)(axpy), np.ones(20), np.ones(20)), FusedMultiplyAdd, "strict"
    )
    refuses(sdfg_of(axpy, np.arange(20), np.arange(20)), FusedMultiplyAdd, "float32 or float64")
