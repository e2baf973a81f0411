"""The arguments of random programs: small whole numbers, in any dtype and layout."""

import numpy as np

from tests.support import sample

LAYOUTS = ("C", "C", "C", "C", "C", "C", "F", "F", "reversed", "strided", "padded")
OUT_OF_RANGE = 99


def data(shape, dtype, layout, seed):
    dtype = np.dtype(dtype)
    values = sample(*shape, dtype=dtype if dtype.kind in "bu" else int, seed=seed)
    if dtype.kind == "c":
        values = values + 1j * sample(*shape, dtype=int, seed=seed + 1)
    *outer, last = shape
    match layout:
        case "reversed":
            array = np.empty(shape, dtype)[::-1]
        case "strided":
            array = np.zeros((*outer, 2 * last), dtype)[..., ::2]
        case "padded":
            array = np.zeros((*outer, last + 3), dtype)[..., 1:-2]
        case "misaligned":
            array = np.ndarray(shape, dtype, np.zeros(values.size * dtype.itemsize + 1, "u1"), 1)
        case "packed":
            array = np.zeros(shape, [("tag", "u1"), ("value", dtype)])["value"]
        case _:
            array = np.empty(shape, dtype, layout)
    array[...] = values
    return array


def swapped(dtype):
    return np.dtype(dtype).newbyteorder()


def extreme(array, reach, has_specials, seed):
    """Scales floats by a power of two, `reach` of the way to an end of their range.

    Integers move to the ends of theirs.
    """
    rng = np.random.default_rng(seed)
    if array.dtype.kind == "f":
        limits = np.finfo(array.dtype)
        end = limits.maxexp - 4 if reach > 0 else limits.nmant - limits.minexp
        array[...] = np.ldexp(array, int(reach * end))
        specials = np.array([np.inf, -np.inf, np.nan, -0.0], array.dtype)
    elif array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        specials = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], array.dtype)
    else:
        return array
    where = rng.random(array.shape) < 0.15 * has_specials
    array[where] = rng.choice(specials, where.sum())
    return array


def places(n, is_faulty, seed):
    """Indices that suit any axis of two elements or more, but for one if `is_faulty`."""
    rng = np.random.default_rng(seed)
    indices = rng.integers(-2, 2, n)
    if is_faulty and n:
        indices[rng.integers(n)] = OUT_OF_RANGE
    return indices


def patched(thing, owner, name, value, is_set):
    """Gives `thing`, with an attribute of the class `owner`, or else its own, set or as defined."""
    if owner is None:
        if is_set and "__dict__" in dir(thing):
            vars(thing)[name] = value
        return thing
    if "_as_defined" not in vars(owner):
        owner._as_defined = dict(vars(owner))
    original = owner._as_defined
    if is_set or name in original:
        setattr(owner, name, value if is_set else original[name])
    elif name in vars(owner):
        delattr(owner, name)
    return thing
