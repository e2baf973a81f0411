import numpy as np

from tests.families import case
from tests.support import sample

SPECIAL = np.array([0.0, -0.0, 2.5, -1.5, np.nan, np.inf, -np.inf])


@case(sample(9) * 100, 2, tolerance=0)
@case(SPECIAL, -1, tolerance=0)
@case(sample(9, dtype=np.complex64) * 100, 1, tolerance=0)
@case(sample(9, dtype=np.int16) * 5, -1)
def rounding(a, decimals):
    return np.round(a), a.round(decimals), np.around(a[0], 3), np.fix(a.real)


@case(sample(5, dtype=np.complex128))
@case(SPECIAL.astype(np.float32))
def angles_and_parts(z):
    return np.angle(z), np.angle(z[1], True), np.isreal(z), np.iscomplex(z), np.sinc(z)


@case(SPECIAL)
def infinities(a):
    z = a.astype(np.complex64)
    found = np.isposinf(a), np.isneginf(a), np.nan_to_num(z), np.nan_to_num(a[4])
    return found, np.nan_to_num(a, False, 1, 2, -3)


@case(sample(4), sample(2, 3))
@case(sample(0), sample(2, 3))
@case(sample(3, dtype=np.int8), 2)
def polynomials(p, x):
    return np.polyval(p, x), np.polyval([1, -2, 3], x)


@case(SPECIAL, SPECIAL * (1 + 1e-7))
@case(SPECIAL, SPECIAL.copy())
@case(np.ones((2, 3), np.uint8), np.ones(3, np.uint8))
def comparisons(a, b):
    return (
        (np.isclose(a, b), np.isclose(a, 2, 0, 1), np.allclose(a, b, equal_nan=True)),
        (np.array_equal(a, b), np.array_equal(a, b, True), np.array_equiv(a, b)),
        np.array_equiv(a, b[:2]),
    )


@case(sample(3, 4, dtype=np.float32))
def selections(a):
    return (
        np.select([a < 0, a < 1], [-a, a[0]], 7),
        np.piecewise(a, [a < 0, a > 1], [np.abs, 2, lambda x: x - x.mean()]),
    )


@case(np.array([2, 0, 1, 1]), sample(3, 4))
@case(np.array([2, 0, 3, 1]), sample(3, 4), raises=ValueError)
def choices(k, a):
    return np.choose(k, a), k.choose([a[0], 1], mode="wrap"), np.choose(k[0], (1, 2), mode="clip")


@case(sample(3, 4), sample(4, dtype=np.float32))
def picking_and_clipping(a, b):
    return np.where(a > 0, b, 0.5), np.where(a > 0), a.clip(-0.5, b), a[0, 0].clip(0, 0.1)


@case(sample(4, dtype=np.float32), -9.0)
@case(sample(4, dtype=np.float32), 9.0)
def an_array_or_a_python_number(a, limit):
    other = a[::-1] if a[0] > limit else 0.5
    return np.minimum(a, other), np.where(a > 0, a, other), np.clip(a, other, 9), a * other
