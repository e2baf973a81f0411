import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4), 1)
@case(sample(3, 4), -3)
@case(sample(3, 4), 3, raises=IndexError)
def deleted(a, k):
    return (
        (np.delete(a, k), np.delete(a, k, axis=0), np.delete(a, [k, 0, 0], axis=1)),
        (np.delete(a, slice(None, None, 2), 1), np.delete(a, a[0] > 0, -1), np.delete(a, [])),
    )


@case(sample(3, 4), 1)
@case(sample(3, 4), -3)
@case(sample(3, 4), 5, raises=IndexError)
def inserted(a, k):
    return (
        (np.insert(a, k, 7), np.insert(a, k, a[:, 0], axis=1), np.insert(a, [k], a[:2], axis=0)),
        np.insert(a, [4, k, 0, k], [1, 2, 3, 4], axis=1),
    )
