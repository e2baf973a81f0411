"""The part of every cache key that comes from outside the program. It needs no compiler."""

from collections.abc import Iterable
from contextlib import suppress

from headrace.runtime import cache, toolchain
from headrace.runtime.declared import DECLARED
from headrace.runtime.errors import CompileError
from headrace.runtime.probes import digest

_SIMULATED_IN_CPP = ("cuda-sim", "hls")


def environment(target: str = "cpu", chosen_nodes: Iterable[str] = ()) -> str:
    """`chosen_nodes` are the keys of the option `libraries`, which must name what exists."""
    declared = [sorted(DECLARED.get(x.partition("@")[0], ())) for x in chosen_nodes]
    return digest(cache.environment_key(), _device(target), declared)


def _device(target: str) -> object:
    if target == "cuda":
        from headrace.runtime.cuda import backends

        return backends.gpus()
    if target in _SIMULATED_IN_CPP:
        with suppress(CompileError):  # Sources can still be shown; a build says what is missing.
            return toolchain.identity("CPP")
    return None
