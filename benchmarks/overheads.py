"""Measures what Headrace costs besides running a kernel: calling, starting, memory, compiling."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import dedent

_PRELUDE = """
import resource, sys, time, timeit
import numpy as np
start = time.perf_counter()
import headrace as hr
"""
_ADD = """
@hr.jit
def add(a, b):
    return a + b

a, b = np.ones(4), np.ones(4)
add(a, b)
"""
_FIRST_RESULT = _ADD + "print(time.perf_counter() - start)"
_WARM_CALL = _ADD + 'print(min(timeit.repeat("add(a, b)", globals=globals(), number=10_000)) / 1e4)'
_FIRST_OF_GRAPH = """
def add(a, b):
    return a + b

a, b = np.ones(4), np.ones(4)
hr.jit(add).to_sdfg(a, b).optimize()(a, b)
print(time.perf_counter() - start)
"""
_FIRST_OF_OPERATOR = """
paused = time.perf_counter()
import sympy
start += time.perf_counter() - paused
from headrace import fd

u = fd.TimeFunction("u", fd.Grid((64, 64)), space_order=4)
step = fd.Eq(u.forward, fd.solve(u.dt - 0.1 * u.laplace, u.forward))
fd.Operator(step).apply(time_M=10, dt=1e-4)
print(time.perf_counter() - start)
"""
_PEAK_OVER_OUTPUT = """
def chain(a, b):
    decay = np.exp(-a * a)
    wave = np.sin(b) + 2 * a
    return np.sqrt(np.abs(decay * wave)) + decay

def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

chain = {wrap}(chain)
chain(np.ones(100_000), np.ones(100_000))
a, b = np.ones(20_000_000), np.ones(20_000_000)
before = peak()
result = chain(a, b)
print((peak() - before) / result.nbytes)
"""
_STATEMENTS = (
    "x = x * 0.5 + a[{k} % 8]",
    "b[1:] += {k} * a[:-1]",
    "a[{k} % 8] = x / {k}",
    "a = np.maximum(a, b * x) - {k}",
)


def _long_function(statements: int) -> str:
    lines = (_STATEMENTS[k % len(_STATEMENTS)].format(k=k) for k in range(statements))
    body = "".join(f"    {line}\n" for line in lines)
    return f"{_ADD}\ndef long(a, b, x):\n{body}    return a, x\n" + dedent("""
        start = time.perf_counter()
        hr.jit(long)(np.ones(100), np.ones(100), 1.0)
        print(time.perf_counter() - start)
    """)


def _measure(program: str, scratch: str) -> float:
    """The number that `program` prints in a new process, whose cache is in `scratch`."""
    (path := Path(scratch, "program.py")).write_text(_PRELUDE + program)
    variables = os.environ | {"HEADRACE_CACHE_DIR": scratch}
    return float(subprocess.check_output([sys.executable, path], env=variables))


def _report(label: str, figure: str) -> None:
    print(f"{label:58}{figure}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        cold = _measure(_FIRST_RESULT, scratch)
        _report("first result after `import numpy`, empty cache", f"{cold:.3f} s")
        warm = min(_measure(_FIRST_RESULT, scratch) for _ in range(5))
        _report("first result after `import numpy`, warm cache", f"{warm:.3f} s")
        for label, program in (
            ("the same for an optimized SDFG", _FIRST_OF_GRAPH),
            ("the same for a small operator, after `import sympy`", _FIRST_OF_OPERATOR),
        ):
            _report(label, f"{min(_measure(program, scratch) for _ in range(6)):.3f} s")
        call = _measure(_WARM_CALL, scratch)
        _report("warm call with two small arrays", f"{call * 1e6:.2f} microseconds")
        fused, plain = (_measure(_PEAK_OVER_OUTPUT.format(wrap=x), scratch) for x in ("hr.jit", ""))
        _report("peak memory of an elementwise chain, over its output", f"{fused:.2f}x")
        _report("the same in NumPy", f"{plain:.2f}x")
        short = _measure(_long_function(200), scratch)
        _report("compiling 200 statements", f"{short:.2f} s")
        long = _measure(_long_function(2000), scratch)
        _report("compiling 2,000 statements", f"{long:.2f} s, {long / short:.1f}x as long")


if __name__ == "__main__":
    main()
