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


@case(sample(4, 3), 1)
@case(sample(0, 3), -1)
def indices_of_triangles(a, k):
    n = len(a)
    return (
        (np.triu_indices(n, k), np.tril_indices(n, k, 2), np.diag_indices(n, 3)),
        (np.triu_indices_from(a), np.tril_indices_from(a, k), np.diag_indices_from(a[:, :0][:0])),
    )


@case(sample(5, 3), np.inf)
@case(sample(3, 3, 3, dtype=np.int8), [1.5, 2.5])
@case(sample(3, 3, 2), 1.0, raises=ValueError)
def filled_diagonal(a, value):
    np.fill_diagonal(a, value)


@case(sample(4), 3)
@case(sample(3, dtype=np.int8), 0)
def powers(x, n):
    return np.vander(x), np.vander(x, n, increasing=True)
