import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4, 2))
@case(sample(2, 4, 3, dtype=np.int8).T)
@case(sample(2, 0, 3))
def running_totals(a):
    return a.cumsum(), np.cumsum(a, 1), a.cumprod(-1), np.cumprod(a, 0, np.float32)


@case(sample(3, 4), np.zeros((3, 5)))
def cumulative(a, out):
    np.cumsum(a[::-1], 0, out=a)
    return (
        np.cumulative_sum(a, axis=1, out=out, include_initial=True),
        np.cumulative_prod(a, axis=0, include_initial=True),
        np.cumulative_sum(a[0, 0]),
    )


@case(sample(3, 4, dtype=np.int16))
def accumulations(a):
    return np.maximum.accumulate(a), np.divide.accumulate(a, 1), np.logical_xor.accumulate(a)
