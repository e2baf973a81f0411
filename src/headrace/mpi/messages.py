"""Functions that each MPI rank runs on arguments of its own, and the messages that they send."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

from headrace.api.jit import JitFunction
from headrace.api.options import parse_options
from headrace.api.ranks import RankedFunction
from headrace.dialect.messages import (
    all_to_all,
    allreduce,
    broadcast,
    gather,
    rank,
    receive,
    redistribute,
    reduce,
    scatter,
    send,
    size,
)
from headrace.runtime import cache, foreign
from headrace.runtime.ranks.team import team_of

if TYPE_CHECKING:
    from headrace.api.driver import Job

__all__ = [
    "all_to_all",
    "allreduce",
    "broadcast",
    "gather",
    "per_rank",
    "rank",
    "receive",
    "redistribute",
    "reduce",
    "scatter",
    "send",
    "size",
]


class _PerRankFunction(RankedFunction):
    _is_new = True

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if foreign.distributed_array(args, kwargs) is not None:
            with self._callers.together(lambda: self.__qualname__):
                raise TypeError(
                    f"{self.__qualname__} runs on each rank's own arrays; pass the local part of "
                    "a distributed array"
                )
        try:
            return super().__call__(*args, **kwargs)
        finally:
            self._is_new = False

    def _load(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Only the first call is sure to miss on all ranks, so only then can rank 0 serve them."""

        def binaries() -> list[tuple[str, bytes, Any]]:
            found = [(x.path.name, x.content, x.manifest) for x, _ in self._cached(args, kwargs)]
            if found:
                return found
            binary, manifest = self._job(args, kwargs).build()
            return [(cache.save(self._key(), binary, manifest)[0], binary, manifest)]

        is_new, self._is_new = self._is_new, False
        for entry in self._callers.from_first(binaries) if is_new else ():
            self._adopt(*entry, args, kwargs)
        super()._load(args, kwargs)

    def _job(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        misses: int | None = 0,
        is_for_call: bool = True,
    ) -> "Job":
        job = super()._job(args, kwargs, misses, is_for_call)
        assert job.settings.ranks
        job.settings.ranks = replace(job.settings.ranks, team=self._callers)  # For `to_sdfg`.
        return job


def per_rank(
    function: Callable[..., Any] | None = None, /, comm: Any = None, strict: bool = False
) -> Any:
    """Compiles a function that all ranks of `comm` call together, each with its own arguments.

    Nothing in it is divided. It communicates through the other functions of this module.
    """
    if function is None:
        return functools.partial(per_rank, comm=comm, strict=strict)
    function = function.__wrapped__ if isinstance(function, JitFunction) else function
    if not isinstance(function, FunctionType):
        raise TypeError(f"per_rank takes a Python function, not {type(function).__name__}")
    options = parse_options("cpu", strict, None)._replace(divides=False)
    return _PerRankFunction(function, options, team_of(comm))
