import numpy as np

from tests.families import case
from tests.support import sample

CUBE = sample(10, 11, 12)


def indices(*shape):
    return sample(*shape, dtype=np.int64)


@case(CUBE, 10, 0, raises=IndexError)
@case(CUBE, 2, 7)
@case(CUBE, -3, 40)
@case(CUBE.T, 9, -40)
def basic_reads(a, i, j):
    return a[i], a[i, 1, -1], a[i, 1, -1, ...], a[None, ..., i:j], a[j:i:-2, None, i], a[()]


@case(CUBE, 2, 7)
@case(CUBE, -3, 40)
def basic_writes(a, i, j):
    a[i] = a[0, 0]
    a[..., i:j] = 1
    a[1:, None] = a[:-1, None, ::-1]
    a[0, 0, i] = np.float32(0.1)
    a[1, :, 0] = a[None, None, 2, :, 1]


@case(CUBE, indices(13) + 10, indices(14, 1), raises=IndexError)
@case(CUBE, indices(13), indices(14, 12), raises=IndexError)
@case(CUBE, sample(13), indices(14, 1), raises=IndexError)
@case(CUBE, indices(13), indices(14, 1))
@case(CUBE, indices(0), indices(14, 1))
@case(CUBE.T, indices(13).astype(np.int8), indices(14, 13).astype(np.uint8) % 10)
def gathers(a, i, j):
    return (
        a[i], a[:, i, j], a[i, :, j], a[0, :, i], a[:, 0, i], a[None, i, ..., j], a[:, i, ..., j],
        a[i, None, j], a[[0, -1], 2:5], a[[]], a[np.array(1)], a[np.array(1), 0, 0, ...],
    )  # fmt: skip


@case(CUBE, indices(1), raises=IndexError)
@case(CUBE, indices(0))
def indices_that_are_never_used(a, i):
    return a[[99], i]


@case(CUBE, indices(13, 14))
@case(CUBE.T, indices(13, 14).T)
def layouts_of_gathers(a, i):
    results = a[i[0]], a[:, i[0]], a[..., i], a[0, 0, i], a[:, :, a[0, 0] > 0], a[i[0], :, i[1]]
    return [x.ravel("K") for x in results]


@case(CUBE, indices(13) - 10, indices(14, 1), raises=IndexError)
@case(CUBE, indices(13), indices(14, 1))
@case(CUBE, indices(0), indices(14, 1))
def scatters(a, i, j):
    a[i] = a[i[::-1]]
    a[:, i, j] += 1
    a[i, :, j] = a[0, :, 0]
    a[0, [1, 1, 2], -1] = [5, 6, 7]


@case(np.arange(12)[::-1].copy())
def scatter_by_itself(a):
    a[a] = a
    a[a[:3]] = 0


@case(CUBE, CUBE[1:] > 0, raises=IndexError)
@case(CUBE, CUBE > 0)
@case(CUBE, CUBE > 9)
def masked_reads(a, m):
    return (
        a[m],
        a[m[..., 0]],
        a[1:, m[0]],
        a[m[:, 0, 0], :, 2],
        a[m[:, 0, 0], None, [1]],
        m.nonzero(),
    )


@case(CUBE, CUBE > 0)
@case(CUBE, CUBE > 9)
def masked_writes(a, m):
    a[m] = -a[m]
    a[m[..., 0]] = a[0, 0]
    a[::2, m[0]] = 3
    a[a < -1] *= 2
    m[m & (a > 0)] = False
    return np.nonzero(m)


@case(CUBE, CUBE > 0, raises=ValueError)
def too_few_values_for_a_mask(a, m):
    a[m] = a[0, 0]


@case(sample(10, 11), np.array(-1.0), True)
@case(sample(10, 11), np.array(1.0), False)
def single_booleans(a, x, flag):
    x[x < 0] = 0
    a[flag, 0] = 2
    return a[flag], a[:, flag, [0]], x[x > 0]
