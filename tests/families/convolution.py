import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(2100), sample(4))
@case(sample(70), sample(100))
@case(np.array([1, np.inf]), np.arange(5.0))
@case(sample(4, dtype=np.complex64), sample(7, dtype=np.complex64))
@case(sample(9, dtype=np.int8), sample(3, dtype=bool))
@case(sample(3), sample(0), raises=ValueError)
def convolutions(a, v):
    return (
        np.convolve(a, v),
        np.convolve(a, v, "same"),
        np.correlate(a, v),
        np.correlate(a, v, "same"),
    )


@case(8)
@case(1)
@case(0)
def windows(n):
    return np.hanning(n), np.hamming(n), np.blackman(n), np.bartlett(n)
