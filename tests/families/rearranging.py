import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(2, 3, 4), 1)
@case(sample(2, 0, 4), -2)
def flipped(a, k):
    return (
        (np.flip(a), np.flip(a, (0, -1)), np.flipud(a), np.fliplr(a), np.flip(k)),
        (np.rot90(a), np.rot90(a, k, (2, 0)), np.rot90(a, 3), np.rot90(a, 4)),
    )


@case(sample(3, 5), 2)
@case(sample(3, 5), -17)
@case(sample(3, 0), 1)
@case(sample(5, 3, dtype=np.uint8).T, 1)
def rolled(a, k):
    return (
        (np.roll(a, k), np.roll(a, k, axis=1), np.roll(a, (1, k), (0, 1))),
        (np.roll(a, -1, (0, 1)), np.roll(a, (k, 1), 0), np.roll(a, 0, 0)),
    )


@case(sample(2, 3), 3)
@case(sample(2, 3), 0)
@case(sample(0, 3), 2)
@case(sample(2, 3), -1, raises=ValueError)
def repeated(a, n):
    return (
        (np.repeat(a, n), a.repeat(2, axis=1), np.repeat(a, n, axis=0), np.repeat(1.5, n)),
        (np.tile(a, n), np.tile(a, (2, 1, n)), np.tile(n, 2), np.resize(a, (n, 5))),
    )


@case(sample(2, 3), np.array([2, 0, 3]))
@case(sample(2, 3), np.array([2]))
@case(sample(2, 3), np.array([2, 1]), raises=ValueError)
@case(sample(2, 3), np.array([2, -1, 3]), raises=ValueError)
def repeated_by_counts(a, counts):
    return np.repeat(a, counts, axis=1), np.repeat(a[0], counts), np.repeat(a, [1, 2], axis=0)
