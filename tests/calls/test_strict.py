import numpy as np

import headrace as hr
from tests.support import agree, sample


def rounding_matters(a, b, c):
    running = 0.0
    for i in range(a.size):
        running += a[i] * b[i]
    return a * b + c, a**2 / c, a.sum(), (a * b).sum(), running


def test_strict_gives_numpys_bits():
    args = (sample(200_000, seed=seed) for seed in range(3))
    agree(rounding_matters, *args, tolerance=0, using=hr.jit(rounding_matters, strict=True))


def test_strict_calls_no_math_of_our_own():
    assert "hr_inline_exp" not in hr.jit(strict=True)(lambda a: np.exp(a)).source(sample(9))
