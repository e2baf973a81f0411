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
