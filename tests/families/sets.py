import numpy as np

from tests.families import case
from tests.support import sample

WITH_NAN = np.append(sample(20).round(), [np.nan, np.nan])


@case(WITH_NAN)
@case(np.zeros(0))
@case(sample(10, 11, dtype=np.int8).T)
def distinct_values(a):
    return np.unique(a), np.unique(a, True, True, True)


@case(WITH_NAN)
def named_results(a):
    return np.unique_all(a), np.unique_counts(a).counts, np.unique_inverse(a).values


@case(WITH_NAN, WITH_NAN[10:] + 1)
@case(sample(10, 11, dtype=np.int8), np.arange(12))
def set_operations(a, b):
    members = np.isin(a, b), np.isin(a, b[:0], invert=True), np.isin(1, [1, 2])
    return members, np.union1d(a, b), np.intersect1d(a, b), np.setdiff1d(a, b)
