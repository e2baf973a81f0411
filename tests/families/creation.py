import numpy as np

from tests.families import case
from tests.support import sample


@case(3, 4)
@case(0, 1)
@case(-1, 2, raises=ValueError)
def filled_arrays(n, m):
    return np.zeros((n, m)), np.ones(n, np.int8), np.full((n, m), 2.5), np.empty((m, 0))


@case(sample(3, 4))
@case(sample(4, 3, dtype=np.int16).T)
def arrays_like(a):
    return np.zeros_like(a), np.ones_like(a, bool), np.full_like(a, 7), np.empty_like(a).shape
