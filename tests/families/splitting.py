import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(4, 6, 2), 2, np.array([1, 9]))
@case(sample(3, 6, 2), 2, np.array([1, 9]), raises=ValueError)
def split_into_views(a, n, cuts):
    return (
        (np.split(a, n), np.split(a, [n, -1], axis=1), np.array_split(a, 4, axis=-2)),
        (np.hsplit(a, cuts), np.vsplit(a, 2), np.dsplit(a, (1,)), np.unstack(a, axis=2)),
    )
