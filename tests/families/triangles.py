import numpy as np

from tests.families import case
from tests.support import sample


@case(3, 4, 1)
@case(4, 0, -2)
@case(-1, 2, 0, raises=ValueError)
def unit_matrices(n, m, k):
    return (
        np.eye(n),
        np.eye(n, m, k, bool),
        np.identity(n, np.int8),
        np.tri(n),
        np.tri(n, m, k, int),
    )


@case(sample(2, 3, 4), 1)
@case(sample(2, 3, 4), -5)
@case(np.full((1, 2, 2), np.nan, np.complex64), -1)
def triangles_and_diagonals(a, k):
    return (
        (np.triu(a), np.tril(a, k), np.triu(a[0, 0], k)),
        (a.diagonal(), np.diagonal(a, k, -1, 1), np.diag(a[0], k)),
        (np.diag(a[0, 0]), np.diag(a[0, 0], k), np.diagflat(a[0], k)),
    )


@case(sample(3, 3), raises=ValueError)
def diagonal_is_read_only(a):
    np.diag(a)[0] = 1
