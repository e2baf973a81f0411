import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3), sample(4, dtype=np.int8))
def meshes(x, y):
    return (
        (np.meshgrid(x, y), np.meshgrid(x, y, 1.5, indexing="ij"), np.meshgrid(x, y, sparse=True)),
        (np.meshgrid(x, y, copy=False), np.meshgrid(x, y, copy=False, sparse=True)),
        np.ix_(y, x > 0, [0, 1]),
    )


@case(3, 4, tolerance=0)
@case(0, 1, tolerance=0)
def coordinates(n, m):
    return (
        (np.indices((n, m)), np.indices((n, 2, m), np.float32, sparse=True)),
        (np.mgrid[:n, 1:m], np.mgrid[-1:1:11j, 0:n:0.7], np.mgrid[0:m:5j], np.mgrid[n:0:-2]),
        (np.ogrid[:n, :m:2], np.ogrid[0 : 1 : m * 1j, :n]),
        np.fromfunction(lambda i, j: (i * j + 1) % n, (n, m), dtype=np.int32),
    )
