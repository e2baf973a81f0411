"""The code of docs/tutorial.md."""

import numpy as np
import pytest

from benchmarks.matmul import follow_tutorial
from headrace.runtime import toolchain
from tests.transforms.support import interpreted


@pytest.fixture(scope="module")
def sdfg():
    return follow_tutorial()


def matrices(rows, terms, columns):
    random = np.random.default_rng(0)
    shapes = (rows, terms), (terms, columns), (rows, columns)
    return [random.integers(-9, 9, shape).astype(float) for shape in shapes]


@pytest.mark.parametrize(
    "sizes", [(132, 256, 144), (271, 263, 149), (5, 3, 7), (6, 0, 8), (0, 4, 4)]
)
def test_the_product_is_right_whether_or_not_tiles_divide_it(sdfg, sizes):
    a, b, c = matrices(*sizes)
    expected = c + a @ b
    sdfg(a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_it_stays_in_bounds(sdfg):
    a, b, c = matrices(7, 3, 11)
    expected = c + a @ b
    interpreted(sdfg)(a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_it_is_a_threaded_vector_kernel_that_calls_no_library(sdfg):
    source = sdfg.source()
    lanes = 8 if "__AVX512F__" in toolchain.features().macros else 4
    expected = "hr_run_parts", f"simdlen({lanes})", "fma(", f"double c_local[{12 * lanes}];"
    assert all(x in source for x in expected)
    assert "blas" not in source
    assert source.count("= hr_allocate(") == 1, "threads need no private copies of c"
