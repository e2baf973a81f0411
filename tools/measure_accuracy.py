"""Measures the errors of `expr/elementary`, as the C compiler builds it, for docs/numbers.md.

    python -m tools.measure_accuracy [--points N] [--exhaustive] [--flags=-march=x86-64] [NAME ...]

mpmath is slow, so the C library's `long double` functions first pick the worst of many points, and
mpmath then gives the errors there. `--exhaustive` tries every `float32` against `float64` as well.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any

import mpmath as mp
import numpy as np

from headrace.expr import OPS, elementary
from headrace.expr.elementary.angles import HUGE_ANGLE
from tools.elementary_loops import (
    INTERVALS,
    Library,
    c_name,
    head,
    loops,
    native_flags,
    operands_of,
    points,
)

_WORST = 30
_CHUNK = 1 << 10
_EXACT: dict[str, Callable[..., Any]] = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
}


def ulps(name: str, operands: Sequence[Any], result: Any) -> float:
    """The error of one result, in units of the last place of the exact one."""
    info, function = np.finfo(result.dtype), _EXACT.get(name) or getattr(mp, c_name(name), mp.power)
    with np.errstate(all="ignore"):
        rough = result.dtype.type(OPS[name].evaluate(*map(np.float64, operands)))
    if not np.isfinite(rough) or rough == result == 0:  # mpmath has no range, and no domain.
        return 0 if np.array_equal(rough, result, equal_nan=True) else math.inf
    with mp.workprec(120):
        exact = function(*(mp.mpf(float(x)) for x in operands))
        place = max(mp.frexp(exact)[1] - 1, info.minexp) - info.nmant
        error = float(mp.ldexp(abs(exact - float(result)), -place))
    return math.inf if math.isnan(error) else error


def _rough_ulps(results: np.ndarray, wider: np.ndarray) -> np.ndarray:
    info = np.finfo(results.dtype)
    with np.errstate(all="ignore"):
        places = np.maximum(np.frexp(wider)[1] - 1, info.minexp) - info.nmant
        errors = np.nan_to_num(np.ldexp(abs(results - wider), -places), nan=np.inf)
        rounded = wider.astype(results.dtype)
    is_same = (results == rounded) | np.isnan(results) & np.isnan(rounded)
    return np.where(is_same & ~np.isfinite(rounded), 0, errors)


def _reference(name: str) -> str:
    return f"""
{head(f"{name}_long", "long double")} {{
    for (long i = 0; i < count; i++) out[i] = {c_name(name)}l({operands_of(name)});
}}"""


def _sweep(name: str) -> str:
    """The largest error among `_CHUNK` floats from each bit pattern on, which `x` holds."""
    return f"""
{head(f"sweep_{name}", "double")} {{
    static float given[{_CHUNK}], got[{_CHUNK}];
    static double wide[{_CHUNK}], wanted[{_CHUNK}];
    while (count--) {{
        const uint32_t first = x[count];
        for (int i = 0; i < {_CHUNK}; i++) wide[i] = given[i] = hr_float32(first + i);
        vectors_{name}_32(given, given, got, {_CHUNK});
        vectors_{name}_64(wide, wide, wanted, {_CHUNK});
        int64_t worst = 0;
        for (int i = 0; i < {_CHUNK}; i++) {{
            const double own = got[i], right = wanted[i];
            const int64_t power = hr_bits64(right) & 0x7FFull << 52, least = hr_bits64(0x1p-126);
            const double units = hr_float64(hr_bits64(0x1p1023) - (power > least ? power : least));
            const bool is_right = (own == (float)right) | ((own != own) & (right != right));
            const int64_t error = hr_bits64(fabs((own - right) * units * 0x1p23)) & is_right - 1ll;
            worst = error > worst ? error : worst;
        }}
        out[count] = hr_float64(worst);
    }}
}}"""


def _exhaustive(library: Library, name: str) -> float:
    """Huge angles are left to the samples, since they run one at a time."""
    firsts = np.arange(0, 2**32, _CHUNK, dtype=np.uint32)
    if name in elementary.TRIGONOMETRIC:
        firsts = firsts[abs(firsts.view(np.float32)) < HUGE_ANGLE[32]]
    return float(library.run(f"sweep_{name}", firsts.astype(float)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(INTERVALS))
    parser.add_argument("--points", type=int, default=500_000, help="in each interval")
    parser.add_argument("--exhaustive", action="store_true")
    parser.add_argument("--flags", default=" ".join(native_flags()))
    options = parser.parse_args()
    unary = [name for name in options.names if elementary.arity(name) == 1 and options.exhaustive]
    source = loops(options.names) + "".join([*map(_reference, options.names), *map(_sweep, unary)])
    library = Library(source, options.flags.split())
    print("| function | `float32` | `float64` |\n| --- | --- | --- |")
    for name in options.names:
        worst = []
        for dtype in np.float32, np.float64:
            operands = points(name, dtype, options.points)
            results = library.run(f"vectors_{name}_{8 * dtype().itemsize}", *operands)
            wider = library.run(f"{name}_long", *(x.astype(np.longdouble) for x in operands))
            suspects = np.argpartition(_rough_ulps(results, wider).astype(float), -_WORST)[-_WORST:]
            worst.append(max(ulps(name, [x[k] for x in operands], results[k]) for k in suspects))
        if name in unary:
            worst[0] = max(_exhaustive(library, name), worst[0])
        print(f"| `{name}` | {worst[0]:.2f} | {worst[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
