import numpy as np

from tests.families import case
from tests.support import sample

SPECIAL = np.array([-np.inf, -1.0, 0.0, 0.0, 2.0, np.inf, np.nan, np.nan])
PAIRS = np.sort([complex(x, y) for x in (0, 1, np.nan) for y in (0, 1, np.nan)])


@case(sample(2, 2), sample(2), raises=ValueError)
@case(SPECIAL, np.append(SPECIAL, [1.0, 3.0]))
@case(np.sort(sample(65)), sample(300))
@case(np.zeros(0), sample(12))
@case(np.sort(sample(40, dtype=np.int16)), sample(3, 11, dtype=np.float32).T.round())
@case(PAIRS, PAIRS[::-1])
def sorted_search(a, v):
    return np.searchsorted(a, v), a.searchsorted(v, "right"), np.searchsorted(a, 0.5)


@case(sample(20), np.arange(1, 21), raises=ValueError)
@case(sample(20), np.argsort(sample(20)))
def search_with_sorter(a, order):
    return np.searchsorted(a, a, sorter=order)


@case(sample(11), raises=ValueError)
@case(np.arange(-5.0, 6.0))
@case(np.arange(5.0, -6.0, -1))
def digitized(bins):
    return np.digitize(SPECIAL, bins), np.digitize(SPECIAL, bins, right=True)


@case(sample(12), sample(10), sample(11), raises=ValueError)
@case(np.append(SPECIAL, sample(200)), np.sort(sample(30)), sample(30))
@case(np.arange(-1, 11, 0.5), np.arange(10.0), np.array([1, np.inf, np.inf, 2, np.nan] * 2))
@case(SPECIAL, np.zeros(1), np.ones(1))
@case(sample(3, 4), np.arange(-2, 3), sample(5, dtype=np.complex64))
def interpolated(x, xp, fp):
    return np.interp(x, xp, fp), np.interp(x, xp, fp, -7, 7.5), np.interp(0.25, xp, fp)


@case(9 * sample(40), sample(12), sample(12, seed=1))
def interpolated_periodically(x, xp, fp):
    return np.interp(x, xp, fp, period=-2.5)
