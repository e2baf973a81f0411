"""The arguments of random programs: small whole numbers, in any dtype and layout."""

import numpy as np

from tests.support import sample

LAYOUTS = ("C", "C", "C", "C", "C", "C", "F", "F", "reversed", "strided", "padded")


def data(shape, dtype, layout, seed):
    values = sample(*shape, dtype=dtype if dtype in ("bool", "uint8") else int, seed=seed)
    if dtype.startswith("complex"):
        values = values + 1j * sample(*shape, dtype=int, seed=seed + 1)
    *outer, last = shape
    match layout:
        case "reversed":
            array = np.empty(shape, dtype)[::-1]
        case "strided":
            array = np.zeros((*outer, 2 * last), dtype)[..., ::2]
        case "padded":
            array = np.zeros((*outer, last + 3), dtype)[..., 1:-2]
        case _:
            array = np.empty(shape, dtype, layout)
    array[...] = values
    return array
