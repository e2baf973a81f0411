import numpy as np

from tests.families import case
from tests.support import sample

LAYOUTS = (
    sample(4, 6),
    sample(6, 4).T,
    sample(4, 12)[:, ::2],
    sample(4, 8)[::-1, :6],
)


def in_every_layout(function):
    for a in LAYOUTS:
        case(a)(function)
    return function


@in_every_layout
def reshaped(a):
    return (
        (a.reshape(-1), a.reshape(2, -1, 3), a.reshape((2, 2, 3, 2)), a.reshape(1, len(a), -1, 1)),
        (np.reshape(a, [3, 8], order="F"), a.reshape(8, 3, order="A"), a.reshape(-1, copy=True)),
        (a + 1).reshape(6, 4),
    )


@in_every_layout
def flattened(a):
    return (
        (a.ravel(), np.ravel(a, "F"), a.ravel("K"), a.ravel("A"), a[:, 0].ravel(), a[:1].ravel()),
        (a.flatten(), a.flatten("F"), a[0, 0].ravel(), a[0, 0].reshape(())),
    )


@case(sample(4, 6), 3, -1)
@case(sample(4, 6), 8, 3)
@case(sample(0, 6), -1, 2)
@case(sample(4, 6), 5, -1, raises=ValueError)
@case(sample(4, 6), -1, -1, raises=ValueError)
@case(sample(0, 6), 0, -1, raises=ValueError)
def written_through_reshape(a, rows, columns):
    view = a.reshape(rows, columns)
    view[1:] += 1
    return view, a.sum()


@case(sample(4, 6), np.array([2, -1, 3]))
@case(sample(6, 4).T, np.array([2, 2, 6]))
@case(sample(6, 4).T, np.array([2, 3, 4]))
def shape_from_data(a, shape):
    return a.reshape(shape[0], shape[1], shape[2])


@case(sample(3, 4).T, raises=ValueError)
def reshape_without_copy(a):
    return a.reshape(-1, copy=False)
