"""Times Headrace's math functions in vectors against glibc's libmvec, on x86-64.

    [CC=clang] python -m benchmarks.elementary [--flags=-march=haswell] [NAME ...]

Both run on one thread over 1,024 elements, which stay in the first cache.
"""

import argparse
import statistics
import time

import numpy as np

from headrace.expr import elementary
from tools.elementary_loops import INTERVALS, Library, c_name, head, loops, native_flags

_ELEMENTS, _REPEATS, _ROUNDS = 1024, 100, 25
_TYPES = {32: "float", 64: "double"}
# The vector function ABI names a variant by its instruction set and its number of lanes.
_VARIANTS = """
#if defined(__AVX512F__)
enum { BYTES = 64 };
#define VARIANT32 "_ZGVeN16"
#define VARIANT64 "_ZGVeN8"
#elif defined(__AVX2__)
enum { BYTES = 32 };
#define VARIANT32 "_ZGVdN8"
#define VARIANT64 "_ZGVdN4"
#else
enum { BYTES = 16 };
#define VARIANT32 "_ZGVbN4"
#define VARIANT64 "_ZGVbN2"
#endif
typedef float vector32 __attribute__((vector_size(BYTES)));
typedef double vector64 __attribute__((vector_size(BYTES)));
"""


def _contest(name: str, width: int) -> str:
    """C for `own_NAME_WIDTH` and `glibc_NAME_WIDTH`, which both repeat their work."""
    count, vector, type = elementary.arity(name), f"vector{width}", _TYPES[width]
    symbol = f'VARIANT{width} "{"v" * count}_{c_name(name)}{"f" * (width == 32)}"'
    operands = ", ".join(f"(({vector} *){x})[i]" for x in "xy"[:count])
    return f"""
{vector} library_{name}_{width}({", ".join([vector] * count)}) __asm__({symbol});
{head(f"glibc_{name}_{width}", type)} {{
    for (int k = 0; k < {_REPEATS}; k++)
        for (long i = 0; i < count * sizeof *x / BYTES; i++)
            (({vector} *)out)[i] = library_{name}_{width}({operands});
}}
{head(f"own_{name}_{width}", type)} {{
    __typeof__(vectors_{name}_{width}) *volatile loop = vectors_{name}_{width};
    for (int k = 0; k < {_REPEATS}; k++) loop(x, y, out, count);
}}
"""


def _nanoseconds(library: Library, name: str, width: int) -> np.ndarray:
    """Ours and glibc's for one element, each the least of several rounds."""
    values = np.random.default_rng(0).uniform(*INTERVALS[name][0], 3 * _ELEMENTS + 16)
    memory = values.astype(f"f{width // 8}")
    start = -memory.ctypes.data % 64 // memory.itemsize
    x, y, out = memory[start : start + 3 * _ELEMENTS].reshape(3, -1)

    def seconds(whose: str) -> float:
        began = time.perf_counter()
        library.run(f"{whose}_{name}_{width}", x, y, out=out)
        return time.perf_counter() - began

    rounds = [[seconds("own"), seconds("glibc")] for _ in range(_ROUNDS)]
    return np.min(rounds, axis=0) * 1e9 / _REPEATS / _ELEMENTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(INTERVALS))
    parser.add_argument("--flags", default=" ".join(native_flags()))
    options = parser.parse_args()
    contests = "".join(_contest(name, width) for name in options.names for width in _TYPES)
    library = Library(
        loops(options.names) + _VARIANTS + contests, [*options.flags.split(), "-lmvec"]
    )
    print("| function | `float32`, ns | of glibc's time | `float64`, ns | of glibc's time |")
    print("| --- | --- | --- | --- | --- |")
    ratios = []
    for name in options.names:
        times = [_nanoseconds(library, name, width) for width in _TYPES]
        ratios += (own / glibc for own, glibc in times)
        print(f"| `{name}` |", *(f"{own:.2f} | {own / glibc:.2f} |" for own, glibc in times))
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f} of glibc's time.")


if __name__ == "__main__":
    main()
