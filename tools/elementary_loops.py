"""The definitions of `expr/elementary` in bare C loops, and operands to try them on."""

import ctypes
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace.expr import FLOAT32, FLOAT64, OPS, elementary
from headrace.expr.elementary.angles import HUGE_ANGLE
from headrace.ir.thresholds import Thresholds
from headrace.runtime import cache, toolchain
from headrace.targets.host.elementary import HostHelpers

# The first interval is a usual one. The others are where a function is hardest to get right.
INTERVALS: dict[str, Sequence[tuple[float, float]]] = {
    **dict.fromkeys(
        ("exp", "expm1", "sinh", "cosh"), ((-9, 9), (-1.1, 1.1), (-105, 90), (-746, 711))
    ),
    **dict.fromkeys(("log", "log2", "log10"), ((0, 10), (0.5, 2))),
    **dict.fromkeys(("sin", "cos", "tan"), ((-10, 10), (-1, 1), (-1e5, 1e5))),
    **dict.fromkeys(("arcsin", "arccos", "arctanh"), ((-1, 1), (-0.3, 0.3))),
    **dict.fromkeys(("tanh", "erf", "arctan", "arcsinh"), ((-7, 7), (-1.3, 1.3))),
    **dict.fromkeys(("cbrt", "hypot", "arctan2"), ((-9, 9),)),
    "exp2": ((-9, 9), (-151, 129), (-1076, 1025)),
    "erfc": ((-2, 2), (0, 11), (0, 28)),
    "log1p": ((-1, 2), (-0.3, 0.5)),
    "arccosh": ((1, 9), (1, 1.2)),
    "power": ((0, 4), (0.7, 1.42), (0, 40)),
}


def c_name(name: str) -> str:
    return "pow" if name == "power" else name.replace("arc", "a")


def head(function: str, type: str) -> str:
    """Every loop has these parameters, whether or not it uses `y`."""
    return f"void {function}({type} *x, {type} *y, {type} *out, long count)"


def operands_of(name: str) -> str:
    return "x[i], y[i]" if elementary.arity(name) == 2 else "x[i]"


def loops(names: Iterable[str]) -> str:
    """C for `vectors_NAME_WIDTH`, and for `scalars_NAME_WIDTH`, which takes one at a time."""
    helpers, functions = HostHelpers(Thresholds(), {}, is_strict=False), []
    each = "for (long i = 0; i < count; i++)"
    for name, type in ((name, type) for name in names for type in (FLOAT32, FLOAT64)):
        width, is_angle = 8 * type.size, name in elementary.TRIGONOMETRIC
        called = helpers.own_function(OPS[name], type)
        with helpers.inlining():
            inlined = helpers.own_function(OPS.get(f"quick_{name}", OPS[name]), type)
        is_huge = f"fabs{'f' * (width == 32)}(x[i]) >= ({type.c}){HUGE_ANGLE[width]}"
        functions.append(f"""
{head(f"scalars_{name}_{width}", type.c)} {{
    {each} {{ out[i] = {called}({operands_of(name)}); __asm__ volatile(""); }}
}}
{head(f"vectors_{name}_{width}", type.c)} {{
    int{width}_t unusual = 0;
#pragma omp simd reduction(| : unusual)
    {each} {{ unusual |= {is_huge if is_angle else 0}; out[i] = {inlined}({operands_of(name)}); }}
    if (unusual) {each} if ({is_huge}) out[i] = {called}({operands_of(name)});
}}
""")
    includes = '#include "program.h"', '#include "elementary.h"'
    return "\n".join([*includes, *helpers.definitions.values(), *functions])


def native_flags() -> list[str]:
    features = toolchain.features()
    widest = ["-mprefer-vector-width=512"] * ("__AVX512F__" in features.macros)
    return [*features.flags, *features.tuning, *widest]


class Library:
    def __init__(self, source: str, flags: Sequence[str]) -> None:
        binary = toolchain.build(source, [*toolchain.ARITHMETIC, *flags, "-lm"])
        self._loaded = cache.load_copy(binary)

    def run(self, function: str, *operands: np.ndarray, out: Any = None) -> np.ndarray:
        out = np.empty_like(operands[0]) if out is None else out
        pointers = (ctypes.c_void_p(x.ctypes.data) for x in (operands[0], operands[-1], out))
        getattr(self._loaded, function)(*pointers, ctypes.c_long(len(out)))
        return out


def points(name: str, dtype: Any, count: int) -> list[np.ndarray]:
    """Seeded operands: `count` from each interval, of moderate sizes, and from all bit patterns."""
    random, size = np.random.default_rng(0), np.dtype(dtype).itemsize

    def operand() -> np.ndarray:
        patterns = random.integers(0, 256**size, count, f"u{size}").view(dtype)
        moderate = random.standard_normal(count) * 2 ** random.uniform(-30, 45, count)
        even = (random.uniform(*ends, count) for ends in INTERVALS[name])
        return np.concatenate([*even, moderate, patterns[np.isfinite(patterns)]], dtype=dtype)

    x = operand()
    if name in elementary.TRIGONOMETRIC:  # Near a zero or a pole, nearly all bits cancel.
        quarters = np.rint(2 ** random.uniform(0, 45 if size == 8 else 20, count))
        return [np.concatenate([x, quarters * (np.pi / 2)], dtype=dtype)]
    if elementary.arity(name) == 1:
        return [x]
    y = np.resize(operand(), len(x))
    if name == "power":  # Every other result is anywhere in the range of floats.
        logs = random.uniform(-1.05, 1, len(x)) * math.log(np.finfo(dtype).max)
        with np.errstate(all="ignore"):
            y[::2] = np.nan_to_num(logs / np.log(abs(x)), posinf=1, neginf=1)[::2]
        y[x < 0] = np.rint(y[x < 0])
    return [x, y]
