import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4), 2)
@case(sample(0, 2, dtype=np.int8), 1)
@case(sample(3, 4), -1, raises=ValueError)
def padded_with_constants(a, n):
    return (
        (np.pad(a, n), np.pad(a, (1, n), constant_values=1.5), np.pad(a, [[n], [0]])),
        np.pad(a, ((1, 0), (n, 3)), "constant", constant_values=((1, 2), (3, 4))),
        np.pad(a, np.array([1, n]), constant_values=(n, -1)),
        np.pad(a, {-1: (n, 1)}),
    )


@case(sample(3, 4), 2)
@case(sample(3, 4), 11)
@case(sample(1, 2), 5)
@case(sample(0, 4), 1, raises=ValueError)
def padded_with_own_elements(a, n):
    return [np.pad(a, ((n, 1), (2, n)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
