"""Times one tool on one kernel, in a process of its own with empty caches."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import NamedTuple

from benchmarks import suite
from benchmarks.tools import TOOLS

_FEWEST_CALLS, _MOST_CALLS, _ENOUGH_SECONDS = 2, 7, 1.0


class Timing(NamedTuple):
    seconds: float = 0.0  # The least of several warm calls.
    compile_seconds: float = 0.0  # What importing the tool and the first call took beyond that.
    failure: str = ""  # "failed", "timeout" or "wrong".
    reason: str = ""


def measure(kernel: str, tool: str, size: str, scratch: str, time_limit: float) -> Timing:
    """NumPy must be the first tool in `scratch`, where it leaves the reference result."""
    search_path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    variables = {
        "HEADRACE_CACHE_DIR": scratch,
        "TMPDIR": scratch,
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }
    with subprocess.Popen(
        [sys.executable, "-m", __name__, kernel, tool, size],
        cwd=scratch,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,  # So that the compilers that it starts can be ended with it.
    ) as child:
        try:
            output, errors = child.communicate(timeout=time_limit)
        except subprocess.TimeoutExpired:
            return Timing(failure="timeout", reason=f"over {time_limit:g} s")
        finally:
            if child.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        lines = errors.strip().splitlines() or [f"exit status {child.returncode}"]
        return Timing(failure="failed", reason=lines[-1])
    return Timing(*json.loads(output.splitlines()[-1]))


def _time_here(kernel: str, tool: str, size: str) -> Timing:
    module, reference = suite.load(kernel), Path("reference.pickle")
    arguments = module.arguments(size)
    start = time.perf_counter()
    try:
        function = TOOLS[tool](module.kernel, arguments)
        result = function(*arguments), arguments
    except Exception as error:
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"
        return Timing(failure="failed", reason=reason)
    first = time.perf_counter() - start
    if tool == "numpy":
        reference.write_bytes(pickle.dumps(result))
    elif reason := suite.difference(
        pickle.loads(reference.read_bytes()), result, tool == "headrace"
    ):
        return Timing(failure="wrong", reason=reason)
    times = [first] if tool == "numpy" else []
    while len(times) < _FEWEST_CALLS or (len(times) < _MOST_CALLS and sum(times) < _ENOUGH_SECONDS):
        arguments = module.arguments(size)
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return Timing(min(times), first - min(times))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("\n" + json.dumps(_time_here(*sys.argv[1:])))
