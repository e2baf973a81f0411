"""Matrix products that are written as loops, or as a product and then a sum."""

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Call, Machine
from headrace.ir.thresholds import Thresholds
from headrace.transforms import pipelines
from headrace.transforms.core.base import Settings
from tests.machines import thresholds_with
from tests.support import agree, interpreted, sample
from tests.sweeps import sampled
from tests.transforms.support import behaves, nodes, sdfg_of


def triple_loop(a, b, c, alpha):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += alpha * a[i, k] * b[k, j]


def scaled_first(a, b, c, alpha):
    for i in range(1, c.shape[0]):
        c[i] *= 0.5
        for k in range(2, a.shape[1]):
            t = a[i - 1, k]
            for j in range(c.shape[1]):
                c[i, j] -= alpha * (t * b[k, j])


def accumulator(a, b, c, alpha):
    for j in range(c.shape[1]):
        for i in range(c.shape[0]):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = max(alpha * s, c[i, j])


def row_updates(a, b, c, alpha):
    for i in range(len(c)):
        for k in range(len(b)):
            c[i, :] += a[i, k] * b[k, :]


def outer_products(a, b, c, alpha):
    for k in range(len(b)):
        c += np.outer(a[:, k], b[k])


def dot_products(a, b, c, alpha):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] = a[i] @ b[::-1, j]


def recurrence(a, b, c, alpha):
    for i in range(1, len(c)):
        c[i] = np.tanh(a[i] @ b + c[i - 1])


def broadcast(a, b, c, alpha):
    return (a[:, :, None] * b[None]).sum(axis=1)


def beside_another_sum(a, b, c, alpha):
    total = 0.0
    for i in range(len(c)):
        for k in range(len(b)):
            total += abs(a[i, k])
            c[i] += a[i, k] * b[k] + (a[i, k] - 1) * np.cos(b[k])
    return total


def upper_triangle(a, b, c, alpha):
    for i in range(len(c)):
        c[i, i + 1 :] = a[i] @ b[:, i + 1 :]


def lower_triangle(a, b, c, alpha):
    for i in range(len(c)):
        for k in range(len(b)):
            for j in range(i):
                c[i, j] += a[i, k] * b[k, j]


PRODUCTS = [
    triple_loop,
    scaled_first,
    accumulator,
    row_updates,
    outer_products,
    dot_products,
    recurrence,
    broadcast,
    beside_another_sum,
    upper_triangle,
    lower_triangle,
]


def operands(m=17, k=18, n=19, dtype=np.float64):
    return *(sample(*x, dtype=dtype) for x in ((m, k), (k, n), (m, n))), 2


def optimized(function, *args, **options):
    return sdfg_of(hr.jit(function, **options), *args).optimize()


BLOCKS = dict.fromkeys(("least_product_block", "product_block_elements", "triangle_block"), 7)


def optimize_without_calls(graph, _):
    """The interpreter checks bounds, but runs no BLAS."""
    machine = Machine(implementations=("portable", "blas"), thresholds=Thresholds(**BLOCKS))
    return pipelines.run(pipelines.OPTIMIZE, graph, Settings(machine))


@pytest.mark.parametrize("function", sampled(PRODUCTS, 2))
def test_loops_reach_gemm(function):
    a, b, *_ = args = operands()
    with thresholds_with(**BLOCKS):
        sdfg = optimized(function, *args)
    assert nodes(sdfg, Call)
    a[9, 5], b[4, 2], b[7, 16] = np.nan, 0, np.nan
    agree(function, *args, using=interpreted(function, [optimize_without_calls]))
    if function in (scaled_first, dot_products, upper_triangle):
        agree(function, *args, using=sdfg)
        a[3, 4], b[5, 11] = np.inf, -np.inf  # These take the loops as they are written.
        agree(function, *args, using=sdfg)


def test_one_binary_serves_every_size_and_scale():
    def scaled_terms(a, b, c, alpha, m, n, terms):
        for i in range(m):
            for k in range(terms):
                c[i, :n] += alpha * (a[i, k] * b[k, :n])

    arrays = operands(300, 20, 1100, np.float32)[:3]
    sdfg = optimized(scaled_terms, *arrays, 2.0, 300, 1100, 20)
    assert nodes(sdfg, Call)
    for sizes in [(300, 1100, 20), (2, 3, 2), (0, 50, 20), (50, 0, 20), (50, 50, 0)]:
        for alpha in (2.0, 0.0, np.inf):
            agree(scaled_terms, *arrays, alpha, *sizes, using=sdfg)


def test_batches_and_sums_around_a_product():
    def batched(a, b, c, total):
        for p in range(len(a)):
            for i in range(a.shape[1]):
                for k in range(a.shape[2]):
                    c[p, i] += a[p, i, k] * b[p, k]
                    total[i] += a[p, i, k] * b[p, k]

    args = sample(14, 17, 18), sample(14, 18, 19), sample(14, 17, 19), sample(17, 19)
    sdfg = optimized(batched, *args)
    assert nodes(sdfg, Call)
    agree(batched, *args, using=sdfg)


def test_convolution():
    def convolve(x, w):
        out = np.empty((len(x) - 2, x.shape[1] - 2, w.shape[3]), x.dtype)
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] = np.sum(x[i : i + 3, j : j + 3, :, None] * w, axis=(0, 1, 2))
        return out

    args = sample(5, 30, 4, dtype=np.float32), sample(3, 3, 4, 20, dtype=np.float32)
    sdfg = optimized(convolve, *args)
    assert nodes(sdfg, Call)
    agree(convolve, *args, using=sdfg)


def narrow(a, b, c, alpha):
    for i in range(len(c)):
        for k in range(3):
            c[i] += a[i, k] * b[k]


def triangular_terms(a, b, c, alpha):
    for i in range(len(c)):
        for k in range(i):
            c[i] += a[i, k] * b[k]


def reads_partial_sums(a, b, c, alpha):
    for i in range(len(c)):
        for k in range(len(b)):
            c[i] += a[i, k] * b[k]
            c[i, 0] = abs(c[i, 1])


def conditional(a, b, c, alpha):
    for i in range(len(c)):
        for k in range(len(b)):
            if a[i, k] > 0:
                c[i] += a[i, k] * b[k]


def distances(a, b, c, alpha):
    return ((a[:, :, None] - b) * (a[:, :, None] - b)).sum(axis=1)


SQUARE = sample(14, 14)


@pytest.mark.parametrize(
    ("function", "args", "options"),
    [
        (triple_loop, operands(), {"strict": True}),
        (row_updates, operands(dtype=np.int64), {}),
        (row_updates, operands(dtype=np.complex128), {}),
        (row_updates, (*operands(dtype=np.float32)[:2], *operands()[2:]), {}),
        (row_updates, (SQUARE / 9, SQUARE, SQUARE, 2), {}),
        (narrow, operands(), {}),
        (dot_products, operands(), {"libraries": {"MatMul": "portable"}}),
        (triangular_terms, operands(), {}),
        (reads_partial_sums, operands(), {}),
        (conditional, operands(), {}),
        (distances, operands(), {}),
    ],
)
def test_what_is_left_alone(function, args, options):
    sdfg = optimized(function, *args, **options)
    assert not nodes(sdfg, Call)
    behaves(sdfg, function, *args, natively=False)
