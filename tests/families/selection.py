import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(10, 11), np.full((2, 12), 10, np.int32), raises=IndexError)
@case(sample(10, 11), sample(2), raises=TypeError)
@case(sample(10, 11), sample(2, 12, dtype=np.int32))
@case(sample(10, 11), np.zeros((2, 0), np.int32))
def taken(a, i):
    return (
        np.take(a, i), a.take(i, 0), np.take(a, 5 * i, -1, mode="wrap"), np.take(a, 3),
        np.take(a.T, 5 * i, 1, mode="clip"), np.take(a, [0, -1], 0, np.empty((2, a.shape[1]))),
    )  # fmt: skip


@case(sample(10, 11), sample(10, 12, dtype=np.int64) + 5, raises=IndexError)
@case(sample(10, 11), sample(10, 12, dtype=np.int64))
def along_axes(a, i):
    picked = np.take_along_axis(a, i, 1), np.take_along_axis(a, i[0], None)
    np.put_along_axis(a, i[:, :11], -a, 0)
    return picked


@case(sample(10, 11), 20 * sample(14, dtype=np.int64), raises=IndexError)
@case(sample(10, 11), sample(14, dtype=np.int64))
def put_in_place(a, i):
    np.put(a, i, a[0, :3])
    a.T.put(30 * i, 1, mode="wrap")
    np.put(a, 30 * i, [2, 3], "clip")
    np.putmask(a, a > 1, a**2)
    np.putmask(a, a < -1, 0)
    np.place(a, a == 0, [4, 5, 6])


@case(sample(10, 11).round())
@case(np.zeros((10, 11)))
def chosen_by_condition(a):
    return (
        np.compress(a[0], a, 1), a.compress([False, True]), np.extract(a > 0, a),
        np.flatnonzero(a), np.argwhere(a), np.argwhere(a[0, 0]),
    )  # fmt: skip


@case(np.arange(24), 3, raises=ValueError)
@case(np.arange(24), 4)
def flat_indices(i, n):
    at = np.unravel_index(i, (2, 3, n))
    return (
        at, np.unravel_index(7, (n, 2), "F"), np.ravel_multi_index(at, (2, 3, n), order="F"),
        np.ravel_multi_index((i, -i), (n, 5), ("clip", "wrap")),
        np.ravel_multi_index((1, 2), (n, n)),
    )  # fmt: skip
