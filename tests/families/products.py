import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(20, 30), sample(30, 17))
@case(sample(20, 30)[:0], sample(30, 17))
@case(sample(20, 0), sample(0, 17))
@case(sample(3, 4, dtype=np.float32), sample(4, 2, dtype=np.float32))
@case(sample(30, 20, dtype=np.complex64).T, sample(60, 34, dtype=np.complex64)[::-2, ::2])
@case(sample(20, 30, dtype=np.int8), sample(30, 17, dtype=np.uint8))
@case(sample(20, 30, dtype=bool), sample(30, 17, dtype=bool))
@case(sample(20, 30, dtype=np.float16), sample(30, 17, dtype=np.float16))
@case(sample(20, 30), sample(17, 30), raises=ValueError)
def matrices_and_vectors(a, b):
    x = np.ones(a.shape[1], a.dtype)
    return a @ b, np.dot(b.T, a.T), a.dot(x), np.matmul(x, b), x @ x, np.inner(a, a), a.T @ a
