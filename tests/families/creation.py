import numpy as np

from tests.families import case
from tests.support import sample


@case(3, 4)
@case(0, 1)
@case(-1, 2, raises=ValueError)
def filled_arrays(n, m):
    return np.zeros((n, m)), np.ones(n, np.int8), np.full((n, m), 2.5), np.empty((m, 0))


@case(sample(3, 4))
@case(sample(4, 3, dtype=np.int16).T)
def arrays_like(a):
    return np.zeros_like(a), np.ones_like(a, bool), np.full_like(a, 7), np.empty_like(a).shape


@case(sample(3, 4), 2)
def fills_of_other_forms(a, n):
    return (
        (np.full((n, 4), a[0]), np.full(n, a[0, 0], np.float32), np.full((), n), np.ones(())),
        (np.zeros([n, 2], complex, "F"), np.full_like(a, n, int, shape=(n,)), np.zeros_like(n)),
    )


@case(100)
@case(300, raises=OverflowError)
def python_integers_must_fit(n):
    return np.array([n, 1], np.int8), np.full(2, n, np.uint8)


@case(sample(3), 2)
@case(sample(3, dtype=np.float32), 1j)
def arrays_of_sequences(a, x):
    return (
        (np.array(x), np.array([]), np.array([[1, x], (a[0], True)]), np.array(range(len(a)))),
        (np.array([a, a[::-1]]), np.array((a, [1, 2, x])), np.array(a, ndmin=3)),
    )


@case(sample(3), raises=ValueError)
def ragged_sequence(a):
    return np.array([a, a[1:]])


@case(sample(3, 4))
@case(sample(4, 3, dtype=np.int32).T)
@case(sample(3, 4)[:, ::2])
def copies_or_views(a):
    return (
        (np.asarray(a), np.asanyarray(a), np.asarray(a, float), np.array(a, copy=False)),
        (np.ascontiguousarray(a), np.asfortranarray(a), a.astype(float, copy=False)),
        (np.array(a), np.copy(a), a.copy(), a.astype(np.int8), np.astype(a, bool)),
        a[0, 0].astype(np.float32),
    )


@case(2, 11, 3)
@case(5, -4, -2)
@case(5, 1, 1)
@case(1, 2.2, 0.3)
@case(1, 5, 0, raises=ZeroDivisionError)
def ranges(start, stop, step):
    return np.arange(stop), np.arange(start, stop), np.arange(start, stop, step, dtype=np.float32)


@case(sample(3, 4))
def views_and_iterators(a):
    bits = a.T.view(np.int64)
    bits[0] ^= 1
    return bits, a.view(), np.fromiter((x for x in a[0]), np.float32), a[np.s_[1:]], a[0, 0].copy()
