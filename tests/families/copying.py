import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4, dtype=np.float32), sample(4))
@case(sample(3, 4, dtype=np.uint8), 7)
@case(sample(3, 4, dtype=np.uint8), 1.5, raises=TypeError)
def copied_into(a, source):
    new = np.ndarray(a.shape, dtype=a.dtype)
    np.copyto(new, source)
    np.copyto(a, source, where=a > 1)
    return new
