import numpy as np

from tests.families import case
from tests.support import sample

ON_EDGES = np.concatenate([np.linspace(-0.7, 2.3, 31), np.arange(-7, 24) / 10, sample(500)])


@case(sample(20, dtype=np.int64), sample(20, dtype=np.float32), 100, raises=ValueError)
@case(sample(20), sample(20), 0, raises=TypeError)
@case(sample(100_000, dtype=np.uint8), sample(100_000), 3)
@case(sample(20, dtype=np.int64) ** 2, sample(20, dtype=np.float32), 100)
@case(np.zeros(0, np.int64), np.zeros(0), 2)
def counted(x, w, n):
    return np.bincount(x), np.bincount(x, w, minlength=n)


@case(ON_EDGES, 0, raises=ValueError)
@case(np.full(12, np.nan), 3, raises=ValueError)
@case(ON_EDGES, 30)
@case(np.ones(12), 4)
@case(ON_EDGES.astype(np.float32), 30)
@case(sample(10, 12, dtype=np.int8), 9)
def even_bins(a, n):
    return np.histogram(a, n), np.histogram(a, n, (-0.7, 2.3), weights=a * a)


@case(ON_EDGES, sample(16), raises=ValueError)
@case(np.append(ON_EDGES, np.nan), np.arange(-7, 24, 2) / 10)
def given_bins(a, edges):
    even = np.histogram_bin_edges(a, 5, (0, 1))
    return np.histogram(a, edges), np.histogram(a, even, density=True)


@case(ON_EDGES, ON_EDGES[::-1].copy(), 30)
def bins_in_a_plane(x, y, n):
    weighted = np.histogram2d(x, y, (n, [0, 1, 3]), ((-0.7, 2.3), None), True, x * x)
    return np.histogram2d(x, y, 4), weighted
