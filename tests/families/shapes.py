import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from tests.families import case
from tests.support import sample


@case(sample(2, 3, 4))
@case(sample(3, 0, 2))
def reordered_axes(a):
    return (
        (a.T, a.mT, a.transpose(), a.transpose(1, 0, 2), a.transpose((2, 0, 1))),
        (np.transpose(a, [0, -1, 1]), np.permute_dims(a, (1, 2, 0)), a.swapaxes(0, 1)),
        (np.swapaxes(a, -1, 0), np.matrix_transpose(a), np.linalg.matrix_transpose(a)),
        (np.moveaxis(a, 0, -1), np.moveaxis(a, (0, 1), (2, 0))),
        (np.rollaxis(a, 2), np.rollaxis(a, 0, 3), np.rollaxis(a, 0, -1)),
        normalize_axis_index(-1, a.ndim),
    )


@case(sample(3, 1, 2), np.float32(2))
@case(sample(1, 1, 1), 2)
@case(sample(3, 2, 2), 2, raises=ValueError)
def added_and_dropped_axes(a, x):
    return (
        (np.expand_dims(a, 1), np.expand_dims(a, (0, -1)), np.expand_dims(x, 0)),
        (a.squeeze(), np.squeeze(a, 1), np.squeeze(x), np.transpose(x)),
        (np.atleast_1d(x), np.atleast_2d(x, a[0, 0], a), np.atleast_3d(x, a[0, 0], a[0])),
    )


@case(sample(3, 1), sample(4, dtype=np.int8), 2)
@case(sample(3, 2), sample(4, dtype=np.int8), 2, raises=ValueError)
def broadcasts(a, v, n):
    return (
        np.broadcast_to(a, (n, 3, 5)),
        np.broadcast_arrays(a, v, 1.5),
        np.broadcast_shapes(a.shape, v.shape, (n, 1, 1)),
    )


@case(sample(3), raises=ValueError)
def broadcast_is_read_only(v):
    np.broadcast_to(v, (2, 3))[0] = 1


@case(sample(5, 6), 3)
@case(sample(5, 6), 6, raises=ValueError)
def sliding_windows(a, width):
    return (
        sliding_window_view(a, (width, 2)),
        sliding_window_view(a, width, axis=1).sum(axis=-1),
        sliding_window_view(a, (2, width), axis=(1, 1)),
    )


@case(sample(3, 8)[:, ::2], (2, 6))
@case(sample(3, 8)[:, ::2], (4, 3))
@case(sample(6, 8)[::-1, ::-2], (8, 3))
@case(sample(4, 3, 8)[::2, :, ::2], (2, 2, 6))
@case(sample(2, 3, 8)[:, :, ::2], (3, 1, 8))
def reshape_across_the_rows_of_a_strided_array(a, shape):
    return a.reshape(shape), a.reshape(shape) + 0
