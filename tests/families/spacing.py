import numpy as np

from tests.families import case
from tests.support import sample


@case(-1.0, 1.0, 11, tolerance=0)
@case(-1.0, 1.0, 1, tolerance=0)
@case(-1.0, 1.0, 0, tolerance=0)
@case(0.0, 5e-324, 4, tolerance=0)
@case(np.float32(0.1), 7, 50, tolerance=0)
@case(sample(3), sample(2, 1), 4, tolerance=0)
@case(0.0, 1.0, -1, raises=ValueError)
def evenly_spaced(start, stop, n):
    return (
        np.linspace(start, stop, n, retstep=True),
        np.linspace(start, stop, n, endpoint=False, axis=-1),
        np.linspace(start, stop, n, dtype=int),
        np.linspace(-1, 1, 10, endpoint=False),
    )


@case(1, 3.0, 5)
@case(-2.0, -50.0, 1)
@case(0, 3.0, 5, raises=ValueError)
def evenly_spaced_logarithms(start, stop, n):
    return (
        (np.logspace(start, stop, n), np.logspace(start, stop, n, False, [2, 3], axis=-1)),
        (np.geomspace(start, stop, n), np.geomspace([start, 2 * start], stop, n, False, axis=1)),
    )
