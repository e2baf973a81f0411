import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(2, 3), sample(2, 3, dtype=np.int8))
@case(sample(3, 0, dtype=np.float32).T, sample(0, 3, dtype=bool))
@case(sample(2, 3), sample(2, 4), raises=ValueError)
def concatenated(a, b):
    return (
        (np.concatenate((a, b)), np.concat([a, b * 2, a], axis=-1), np.concatenate((a, 2.5), None)),
        (np.concatenate((a, b), dtype=complex), np.append(a, 1), np.append(a, b, axis=0)),
    )


@case(sample(3), sample(3, dtype=np.int16))
@case(sample(2, 3), sample(2, 3, dtype=np.complex64))
def stacked(a, b):
    return (
        (np.stack((a, b)), np.stack([a, b], axis=-1), np.hstack((a, b)), np.vstack((a, b))),
        (np.dstack((a, b)), np.column_stack((a, b)), np.hstack((1, a.ravel(), [2, 3]))),
    )


@case(sample(2, 3, 4))
def array_as_the_sequence(a):
    joined = np.concatenate(a, axis=1), np.stack(a, 2), np.hstack(a)
    a[0] = 0
    return joined


@case(sample(30), 20)
@case(sample(30), 0, raises=ValueError)
def list_that_grew(v, n):
    ragged, rows = [], []
    for i in range(n):
        ragged.append(v[:i] * 2)
        rows.append(v + i)
    return np.concatenate(ragged), np.stack(rows, axis=1), np.vstack(rows)


@case(sample(2), np.zeros(4))
@case(sample(2), np.zeros(4, int), raises=TypeError)
def concatenated_into(v, out):
    return np.concatenate((v, out[:2]), out=out)


@case(sample(2, 2), sample(2, dtype=np.float32), 3)
def assembled(a, v, n):
    return (
        (np.block([[a, np.eye(2, n)], [v, np.ones(n)]]), np.block([v, 1]), np.block(a)),
        (np.r_[0, v, 1.5], np.r_[1:n, 0:1:3j, [7]], np.r_[a, a], np.c_[a, v, :2], np.c_[v]),
    )


@case(sample(3, dtype=np.int8), 20)
@case(sample(3, dtype=np.int8), 25)
def dtype_that_depends_on_the_items(v, n):
    parts = [v * 0.5 if i > 21 else v for i in range(n)]
    return np.concatenate(parts), np.append(v, [i for i in range(n) if i > 21])
