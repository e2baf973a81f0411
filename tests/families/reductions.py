import functools
import operator

import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4, 5))
@case(sample(5, 4, 3, dtype=np.int8).T)
@case(sample(2, 3, 2, dtype=np.complex64))
@case(sample(2, 0, 3))
def sums_and_products(a):
    return (
        (a.sum(), np.sum(a, (0, 2), keepdims=True), np.sum(a, 1, initial=2, where=a != 3)),
        (a.prod(0), np.prod(a, -1, np.complex128), a.any(), np.any(a, 0), a.all(1), np.all(a)),
    )


@case(np.array([[1, np.nan, 3], [-np.inf, 0, 2]]))
@case(sample(3, 20, dtype=np.uint8))
@case(sample(3, 0), raises=ValueError)
def extremes(a):
    return (
        a.max(),
        a.min(0),
        np.max(a, 1),
        np.min(a, initial=1, where=a > 0),
        np.amax(a),
        np.amin(a),
    )


@case(np.full((3, 2), 0.7), np.zeros(2, int))
def sums_into_another_type(a, out):
    return np.sum(a, 0, out=out)


@case(sample(3, 4, dtype=np.int32))
@case(sample(0, 4, dtype=np.int32), raises=ValueError)
def ordered_reductions(a):
    return (
        (np.subtract.reduce(a), np.divide.reduce(a, 1), np.lcm.reduce(a, keepdims=True)),
        (np.gcd.reduce(a, None), np.hypot.reduce(a, 1, where=a > 0), np.logaddexp.reduce(a[0])),
        (np.equal.reduce(a > 0), np.bitwise_and.reduce(a), np.subtract.reduce(a, initial=9)),
    )


@case(sample(2, 2), raises=ValueError)
def ordered_reduction_of_two_axes(a):
    return np.subtract.reduce(a, None)


@case(sample(6, 3), np.array([0, 4, 1, 1, 5]))
@case(sample(6, 3), np.array([6]), raises=IndexError)
def segments(a, starts):
    return np.add.reduceat(a, starts), np.hypot.reduceat(a.T, starts, 1)


@case(sample(2, 3), sample(4, dtype=np.int8))
def outer_tables(a, v):
    return np.add.outer(a, v), np.less.outer(v, v), np.multiply.outer(v, 2, dtype=np.float32)


@case(sample(4, 3), np.array([0, -1, 0, 2]), sample(4, 3, seed=1))
@case(sample(4, 3, dtype=np.int8), np.array([1, 1, 1, 2]), sample(3))
@case(sample(4, 3), np.array([0, 4, 0, 2]), sample(4, 3), raises=IndexError)
def unbuffered_updates(a, k, v):
    np.add.at(a, k, v)
    np.maximum.at(a, (k, 1), 0)
    np.negative.at(a, k)
    np.multiply.at(a, 0, 2)


@case(sample(9))
@case(np.array([np.nan, 1, 2]))
@case(np.array([1, np.nan, 2]))
@case(sample(9, dtype=np.int8) * 9)
@case(sample(0), raises=TypeError)
def folds(a):
    seen = []
    return (
        functools.reduce(lambda x, y: x + y, a),
        functools.reduce(operator.mul, a, 2),
        functools.reduce(operator.add, a, 0.5),
        functools.reduce(max, a),
        functools.reduce(lambda x, y: x if x < y else y, a),
        functools.reduce(np.maximum, a),
        functools.reduce(lambda x, y: y - x, a),
        functools.reduce(lambda x, y: seen.append(y) or x + y, a),
        len(seen),
    )
