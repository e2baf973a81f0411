import numpy as np

from tests.families import case
from tests.support import sample

WITH_NAN = np.array([[2.0, np.nan, -1.0, 2.0], [0.0, np.inf, 2.0, np.nan], [1.0, 1.0, 0.5, 7.0]])


@case(WITH_NAN)
@case(sample(12, 11, dtype=np.int8).T)
def sorted_copies(a):
    return (
        np.sort(a), np.sort(a, None), np.sort(a, 0, stable=True), np.argsort(a), a.argsort(None),
        np.argsort(a, 0, "stable"), np.partition(a, 1), np.partition(a, [0, 2], None),
        np.argpartition(a, -2, 0), a.argpartition((0, 1)), np.lexsort(a),
        np.lexsort((a[0], a[1] > 0)),
    )  # fmt: skip


@case(sample(12, 10), 20, raises=ValueError)
@case(sample(12, 10), 2)
def sorted_in_place(a, k):
    before = a * 2
    a[::2].sort(0)
    a[1].partition(k)
    return before + a
