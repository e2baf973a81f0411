import numpy as np

from headrace.frontend.numpy.ufuncs import UFUNCS
from tests.families import case
from tests.support import sample

# Their floating-point results may differ in the last places.
ROUNDED = {
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.logaddexp, np.logaddexp2),
    *(np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.cbrt, np.power, np.float_power),
    *(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh, np.arctan2, np.hypot),
    *(np.radians, np.deg2rad, np.degrees, np.rad2deg),
}
# NumPy's own choice between 0.0 and -0.0 depends on the position in the array.
EITHER_ZERO = (np.maximum, np.minimum, np.fmax, np.fmin)
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 2, -2.5, np.nan, np.inf, -np.inf]


def pairs(values, dtype):
    """Two arrays that hold every pair of `values`."""
    values = np.array(values, dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def accepting(x, y):
    """The ufuncs that NumPy computes for these operands, with the dtype of their results."""
    found = {}
    for ufunc in UFUNCS:
        try:
            with np.errstate(all="ignore"):
                dtype = np.asarray(ufunc(*(x, y)[: ufunc.nin])).dtype
        except (TypeError, ValueError):
            continue
        if dtype != np.float16 or ufunc not in (np.nextafter, np.spacing):
            found[ufunc] = dtype
    return found


def integer_loops(ufuncs, x, y):
    results = [ufunc(x) if ufunc.nin == 1 else ufunc(x, y) for ufunc in ufuncs]
    return results, np.power(x, y & 7), np.divide(x, y)


def exact_float_loops(ufuncs, x, y):
    results = [ufunc(x) if ufunc.nin == 1 else ufunc(x, y) for ufunc in ufuncs]
    signs = [
        np.signbit(z) & (z == 0)
        for ufunc, z in zip(ufuncs, results, strict=True)
        if ufunc.nout == 1 and z.dtype.kind == "f" and ufunc not in EITHER_ZERO
    ]
    return results, signs


def rounded_loops(ufuncs, x, y):
    return [ufunc(x) if ufunc.nin == 1 else ufunc(x, y) for ufunc in ufuncs]


def integer_values(dtype):
    if dtype is bool:
        return [False, True]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return [x for x in (low, low + 1, -7, -1, 0, 1, 2, 7, 12, 32, 64, high) if x >= low]


for dtype in (bool, np.int8, np.uint8, np.int32, np.int64, np.uint64):
    x, y = pairs(integer_values(dtype), dtype)
    # The reciprocal of the integer 0 is whatever the processor makes of an infinity.
    chosen = [u for u, t in accepting(x, y).items() if t.kind != "f" and u is not np.reciprocal]
    case(tuple(chosen), x, y, tolerance=0)(integer_loops)

for dtype in (np.float16, np.float32, np.float64, np.longdouble):
    limits = np.finfo(dtype)
    x, y = pairs([*SPECIAL, 0.1, 7.3, limits.max * 0.7, -limits.smallest_subnormal], dtype)
    case(tuple(u for u in accepting(x, y) if u not in ROUNDED), x, y, tolerance=0)(
        exact_float_loops
    )
    x, y = pairs(SPECIAL, dtype)
    case(tuple(u for u in accepting(x, y) if u in ROUNDED), x, y)(rounded_loops)

for dtype in (np.complex64, np.complex128):
    parts = (0.0, -2, 0.5, np.nan, np.inf)
    x, y = pairs([3, *(complex(re, im) for re in parts for im in parts)], dtype)
    case(tuple(accepting(x, y)), x, y)(rounded_loops)


@case(np.array([1, -1, 2, -128], np.int8), np.array([0, 3, 200, 1], np.uint8), sample(4))
def mixed_types(i, u, f):
    wide = u.astype(np.uint64)
    return (
        (i + u, i * wide, i < wide, u > -1, i // 2, i / 2, u - 1, f.astype(np.float32) * 0.1),
        (np.sqrt(u), np.exp(i.astype(np.int16)), np.ldexp(f, i), np.reciprocal(i), 2**f, f**3),
        (np.add(1, 2.5), np.maximum(i[0], 1.5), np.logical_and(f, u), np.clip(i, -1, u)),
    )


@case(sample(3, 4), sample(4), np.zeros((3, 4), np.float32))
@case(sample(3, 4), sample(3), np.zeros((3, 4), np.float32), raises=ValueError)
@case(sample(3, 4), sample(4), np.zeros((3, 4), np.int64), raises=TypeError)
def keywords(a, v, out):
    np.add(a, v, out=out, where=a > 0)
    np.negative(a[::-1], a)
    return (
        np.multiply(a, v, dtype=np.float32),
        np.add(a, 0.5, dtype=np.int16, casting="unsafe"),
        np.divmod(a, v, out=(None, a)),
        np.sqrt(v, out=np.ones((2, 4)), where=v > 0),
    )


@case(np.arange(3), -1, raises=ValueError)
@case(np.arange(3, dtype=np.uint8), 256, raises=OverflowError)
def integer_powers(a, n):
    return a**n
