import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 5))
@case(sample(1, 2, dtype=bool))
@case(sample(4, 3, dtype=np.uint8).T)
def differences(a):
    return np.diff(a), np.diff(a, 2, 0), np.diff(a, 0), np.diff(a, prepend=0, append=a[:, :2])


@case(sample(2, 3))
@case(sample(2, 3, dtype=np.int8), raises=TypeError)
def flat_differences(a):
    return np.ediff1d(a), np.ediff1d(a, [1, 2], 0.5)


@case(sample(3, 5), 0.5)
@case(sample(3, 5, dtype=np.uint8), 2)
@case(sample(2, 5), 0.5, raises=ValueError)
def even_gradients(a, h):
    return np.gradient(a), np.gradient(a, h, axis=0, edge_order=2)


@case(sample(5, 3, dtype=np.float32), np.array([0, 1, 3, 4, 9]))
@case(sample(5, 3, dtype=np.float32), np.arange(5))
@case(sample(5, 3, dtype=np.float32), np.arange(4), raises=ValueError)
def uneven_gradients(a, x):
    return np.gradient(a, x, 2.0), np.gradient(a[:, 0], x, edge_order=2)


@case(sample(3, 5), sample(3))
@case(sample(1, 5, dtype=np.int8), sample(1, dtype=np.float32))
def integrals(y, x):
    return np.trapezoid(y, dx=0.1), np.trapezoid(y, x, axis=0), np.trapezoid(y, y * y)


@case(sample(3, 6) * 5)
@case(sample(3, 6, dtype=np.int32))
def unwrapped(p):
    return np.unwrap(p), np.unwrap(p, axis=0, period=4), np.unwrap(p[0], 5.0)
