"""Runs test functions on several ranks. Each module starts MPI once for each number of ranks.

@on_ranks(2, 3)
def test_something():
    ...  # Runs on every rank, with HEADRACE_MPI=1.
"""

import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SECONDS = 400
_FOR_OPEN_MPI = {  # More ranks than cores, all on this machine.
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
}
_TESTS = {}  # By module and whether they are slow: each function, with its numbers of ranks.


def mpiexec(ranks, *command, seconds=SECONDS, **variables):
    """The finished process. It raises if the ranks hang."""
    beside_python = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = shutil.which("mpiexec", path=beside_python)
    if launcher is None:
        pytest.skip("mpiexec was not found")
    variables = {"HEADRACE_MPI": "1", "OMP_NUM_THREADS": "1", **variables}
    return subprocess.run(
        [launcher, "-n", str(ranks), *map(str, command)],
        cwd=ROOT,
        env=_FOR_OPEN_MPI | os.environ | {"MPIEXEC_TIMEOUT": str(seconds)} | variables,
        capture_output=True,
        text=True,
        timeout=seconds + 10,
    )


def on_ranks(*counts, is_slow=False):
    def decorate(function):
        module, name = function.__module__, function.__name__
        _TESTS.setdefault((module, is_slow), []).append((function, counts))

        @pytest.mark.xdist_group(module)
        @pytest.mark.parametrize("ranks", counts)
        def test(ranks):
            outcomes, output = _outcomes(module, is_slow, ranks)
            for rank, own in enumerate(outcomes):
                failure = own.get(name, f"it did not end:\n{output}")
                assert not failure, f"on rank {rank}: {failure}"

        return pytest.mark.slow(test) if is_slow else test

    return decorate


@functools.cache
def _outcomes(module, is_slow, ranks):
    with tempfile.TemporaryDirectory() as folder:
        code = f"from {__name__} import _work; _work({module!r}, {is_slow}, {folder!r})"
        done = mpiexec(ranks, sys.executable, "-c", code)
        paths = [Path(folder, str(rank)) for rank in range(ranks)]
        found = [json.loads(x.read_text()) if x.exists() else {} for x in paths]
    return found, (done.stdout + done.stderr)[-3000:]


def _work(module, is_slow, folder):
    world, outcomes = importlib.import_module("mpi4py.MPI").COMM_WORLD, {}
    importlib.import_module(module)
    for function, counts in _TESTS[module, is_slow]:
        if world.size in counts:
            try:
                function()
                outcomes[function.__name__] = ""
            except (Exception, pytest.fail.Exception):
                outcomes[function.__name__] = traceback.format_exc()
            Path(folder, str(world.rank)).write_text(json.dumps(outcomes))
