import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4))
@case(sample(0, 2))
def every_position(a):
    total = 0.0
    for i, j in np.ndindex(a.shape):
        a[i, j] += i - j
    for (i,) in np.ndindex(len(a)):
        total += i
    for position, x in np.ndenumerate(a):
        total = total / 2 + x * position[1]
    return total


@case(sample(2, 3, 4))
@case(sample(2, 3, 0), raises=ValueError)
def along_an_axis(a):
    return (
        np.apply_along_axis(np.sum, 1, a),
        np.apply_along_axis(lambda v, k: v[:, None] * v[:k], 0, a, k=1),
        np.apply_along_axis(np.max, 0, a[0, 0]),
    )


@case(sample(3, 4), -2)
@case(sample(4, 3).T, 5)
@case(sample(3, 4), 12, raises=IndexError)
def flat_elements(a, k):
    a.flat[k] = 9
    a.flat[::5] = [1, 2]
    return a.flat[k], a.flat[1:7:2], a.flat[[[0, k]]], sum(k * x for k, x in enumerate(a.flat))
