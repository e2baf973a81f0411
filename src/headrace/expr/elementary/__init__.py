"""Headrace's own elementary functions, in single and double precision.

Each is defined once, without branches, so that a C compiler can run it in vectors and an input has
the same result wherever it is computed. A few operations have a **quick form**, which is right only
for usual operands; `transforms/parallel/quick_forms.py` puts those to use.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from headrace.expr.elementary import angles, exponentials, logarithms, powers, remainders, steps
from headrace.expr.elementary.steps import Number

Definition = Callable[..., Number]

TRIGONOMETRIC = ("sin", "cos", "tan")
DIVIDING = ("fmod", "remainder", "floor_divide")


def _of_angle(name: str, reduce: Callable[[Number], angles.Reduced]) -> Definition:
    return lambda x: getattr(angles, name)(x, reduce(x))


# By the name of the operation. A sine is one of three, by the size of its angle.
DEFINITIONS: dict[str, Definition] = {
    **{
        name: getattr(module, name)
        for module, names in (
            (exponentials, "exp exp2 expm1 sinh cosh tanh erf erfc"),
            (logarithms, "log log2 log10 log1p arcsinh arccosh arctanh logaddexp logaddexp2"),
            (powers, "power cbrt hypot"),
            (angles, "arcsin arccos arctan arctan2"),
        )
        for name in names.split()
    },
    **{f"small_{name}": _of_angle(name, angles.reduce_small) for name in TRIGONOMETRIC},
    **{f"quick_{name}": _of_angle(name, angles.reduce_usual) for name in TRIGONOMETRIC},
    **{f"huge_{name}": _of_angle(name, angles.reduce_huge) for name in TRIGONOMETRIC},
    **{f"quick_{name}": getattr(remainders, name) for name in DIVIDING},
}


def is_defined(name: str, dtype: Any) -> bool:
    return dtype.char in "fd" and (name in DEFINITIONS or name in TRIGONOMETRIC)


def arity(name: str) -> int:
    return DEFINITIONS[name].__code__.co_argcount if name in DEFINITIONS else 1


@cache
def traced(name: str, width: int) -> Number:
    """The result of a definition, with the steps that lead to it."""
    format, places = steps.FORMATS[width], range(arity(name))
    return DEFINITIONS[name](*(Number("argument", (), "f", format, k) for k in places))


def compute(name: str, arguments: Sequence[Any], has_fma: bool) -> Any:
    """What compiled code gives for these NumPy scalars, to the last bit."""
    width = 8 * arguments[0].itemsize
    if name in TRIGONOMETRIC:
        name = f"{'huge' if abs(arguments[0]) >= angles.HUGE_ANGLE[width] else 'quick'}_{name}"
    return steps.compute(traced(name, width), arguments, has_fma)


def agrees(name: str, arguments: Sequence[Any], result: Any) -> bool:
    """Whether compiled code gives this result on every processor, so that it may be folded."""
    if not isinstance(result, np.floating):
        return True
    type = np.float32 if isinstance(result, np.float16) else result.dtype.type
    if not is_defined(name, np.dtype(type)):
        return True
    with np.errstate(all="ignore"):
        own = [compute(name, [*map(type, arguments)], has_fma) for has_fma in (True, False)]
        return np.array_equal(np.array(own, result.dtype), [result] * 2, equal_nan=True)
