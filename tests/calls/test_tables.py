"""Nested lists and tuples of many numbers."""

import numpy as np
import pytest

import headrace as hr
from tests.support import agree, sample

MATRIX = sample(100, 100).tolist()
MIXED = [[i * j or 0.5 for j in range(20)] for i in range(20)]
POINTS = [(k % 7, k % 5) for k in range(200)]


def read(m, k):
    best, total = m[0], 0
    for row in m[1:]:
        best = row if row[0] > best[0] else best
        total += sum(row[::2]) + row[k]
    facts = len(m), isinstance(m, list), type(m[0]), m[0] == m[1], m[2][1] in m[2], bool(m)
    return np.array(m) @ np.ones(len(m[0])), m[k][-1], best, total, facts, [x * 2 for x in m[3]]


@pytest.mark.parametrize(
    "table",
    [MATRIX, MIXED, POINTS, tuple(map(tuple, MATRIX))],
    ids=["floats", "mixed", "pairs", "tuples"],
)
def test_matches_python(table):
    agree(read, table, 1)
    agree(read, table, 100, raises=IndexError)


def test_short_tuples_index_as_tuples():
    agree(lambda a, points: sum(a[p] for p in points), sample(7, 5), POINTS)


def test_one_variant_with_two_parameters_serves_every_size(builds):
    function = hr.jit(lambda m: np.array(m).sum() + m[0][1])
    for n in (100, 30, 300):
        m = np.ones((n, n)).tolist()
        assert function(m) == n * n + 1
    assert len(builds) == 1
    assert len(function.source(MATRIX)) < 10_000


def test_changes_and_large_ragged_lists_are_refused():
    with pytest.raises(hr.CompileError, match="belongs to the caller"):
        hr.jit(lambda m: m[0].append(1.0))(MATRIX)
    with pytest.raises(hr.CompileError, match="4096 separate numbers"):
        hr.jit(lambda m: m[0][0])([[1.0] * n for n in range(1, 100)])
