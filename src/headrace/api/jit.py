"""`jit`, and the function that it makes. A call that is cached needs none of the compiler."""

import contextlib
import functools
import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from headrace.api.options import Options, parse_options, team_for
from headrace.api.pickling import Portable
from headrace.api.reloading import supersede
from headrace.api.reporting import UserFramesOnly, lock
from headrace.runtime import binder, cache, definitions, foreign, toolchain
from headrace.runtime.declared import DECLARED
from headrace.runtime.errors import CompileError
from headrace.runtime.probes import Probe, code_digest, digest, replay

if TYPE_CHECKING:
    from headrace.api.driver import Job
    from headrace.api.sdfg import SDFG
    from headrace.viz.profile import Profile

P = ParamSpec("P")
R = TypeVar("R")
Libraries = Mapping[str, str | Sequence[str]]

_NO_FIT = object()


class JitFunction(Portable, Generic[P, R]):
    """A function that is compiled for each kind of arguments on the first call with them."""

    is_headrace_function = True
    _process_bound = ("_team", "_twins", "_dispatcher", "_dispatch", "_loaded", "_warned")
    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R], options: Options, team: Any = None) -> None:
        functools.update_wrapper(self, function, updated=())
        definitions.note(function)
        self._options = options
        self._start(team)
        supersede(self)

    def _start(self, team: Any = None) -> None:
        self._team = team
        self._twins: dict[Any, JitFunction[P, R]] = {}  # For the calls of each team of MPI ranks.
        self._dispatcher: binder.Dispatcher | None = None
        self._dispatch: Callable[..., Any] = lambda *_: _NO_FIT
        self._loaded: dict[str, binder.Manifest] = {}
        self._warned: set[tuple[str, str, int]] = set()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._dispatch(args, kwargs, self.__wrapped__, _NO_FIT)
        if result is _NO_FIT:
            with UserFramesOnly():
                result = self._call_slowly(args, kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<headrace function {self.__qualname__}>"

    def to_sdfg(self, /, *args: Any, simplify: bool = True, **kwargs: Any) -> "SDFG":
        """The graph for a call with these arguments, before it is optimized."""
        with UserFramesOnly(), lock:
            job = self._job(*foreign.as_described(self._options.target, args, kwargs), 0, False)
            job.start_over()
            make = importlib.import_module("headrace.api.sdfg").from_translation
            sdfg: SDFG = make(job.translation, job.settings, simplify)
            return sdfg

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The C for a call with these arguments."""
        with UserFramesOnly(), lock:
            return self._inspected(args, kwargs).program().source

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How each line would run in a call with these arguments, and why. It runs nothing."""
        with UserFramesOnly(), lock:
            return self._inspected(args, kwargs).explanation()

    def profile(self, /, *args: Any, **kwargs: Any) -> "Profile":
        """Times each map and library call, in a few runs on copies of these arguments."""
        with UserFramesOnly():
            with lock:
                job = self._inspected(args, kwargs)
                job.written()
                stages = job.stages()
            found: Profile = importlib.import_module("headrace.api.profiling").profile(stages)
            return found

    def _inspected(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Job":
        """The compilation that serves this call, or would."""
        function = self._twin(self._team) if self._team else self
        job = function._job(*foreign.as_described(self._options.target, args, kwargs), None)
        if function._options.tunes:
            job.recall_tuning()
        return job

    def _job(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        misses: int | None = 0,
        is_for_call: bool = True,
    ) -> "Job":
        known = {x.path.name: x.manifest for x in cache.entries(self._key())} | self._loaded
        driver = importlib.import_module("headrace.api.driver")
        job: Job = driver.Job(
            self.__wrapped__, args, kwargs, self._options, misses, known.values(), is_for_call
        )
        return job

    def _twin(self, team: Any) -> "JitFunction[P, R]":
        if team not in self._twins:
            make = importlib.import_module("headrace.api.ranks").RankedFunction
            self._twins[team] = make(self.__wrapped__, self._options, team)
        return self._twins[team]

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        spread = foreign.distributed_array(args, kwargs)
        if team := self._team if spread is None else spread._team:
            return self._twin(team)(*args, **kwargs)
        if arrays := foreign.device_arrays(args, kwargs):
            return foreign.on_device().call(self, self._options.target, arrays, args, kwargs)
        compile_general = functools.partial(self._compile, is_general=True)
        remedies: list[Callable[..., None]] = [self._load, self._compile, compile_general]
        while True:
            tried = len(self._loaded)
            if (result := self._dispatch(args, kwargs, self.__wrapped__, _NO_FIT)) is not _NO_FIT:
                return result
            with lock:
                if len(self._loaded) > tried:  # Another thread has added a variant, which may fit.
                    continue
                if not remedies:
                    break
                remedies.pop(0)(args, kwargs)
        raise CompileError(
            f"cannot compile {self.__qualname__}: something that it reads changes each time it is "
            "read.\nPass that value as an argument."
        )

    def _key(self) -> str:
        environment = cache.environment_key(self._options.target)
        nodes = [sorted(DECLARED.get(x.partition("@")[0], ())) for x in self._options.libraries]
        return digest(code_digest(self.__wrapped__.__code__), self._options, nodes, environment)

    def _cached(self, *call: Any) -> Iterator[tuple[cache.Entry, list[Any]]]:
        """The entries not yet loaded whose probes the call passes, with what those reach."""
        for entry in sorted(cache.entries(self._key()), key=lambda entry: entry.manifest["rank"]):
            if entry.path.name not in self._loaded:
                entry.manifest["probes"] = probes = [Probe(*x) for x in entry.manifest["probes"]]
                if (found := replay(probes, (*call, self.__wrapped__))) is not None:
                    yield entry, found

    def _load(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for entry, found in self._cached(args, kwargs):
            if (library := entry.load()) is not None:
                self._add(entry.path.name, library, entry.manifest, found)

    def _misses(self, *call: Any) -> int:
        roots = (*call, self.__wrapped__)
        return sum(replay(x["probes"], roots) is not None for x in self._loaded.values())

    def _compile(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], is_general: bool = False
    ) -> None:
        with _meanwhile(toolchain.probe), _meanwhile(binder.native):
            job = self._job(args, kwargs, sys.maxsize if is_general else self._misses(args, kwargs))
            is_final = not self._options.tunes or self._tune(job)
            binary, manifest = job.build()
        if is_final:
            name, library = cache.store(self._key(), binary, manifest)
        else:  # The next process gets another chance to tune it.
            name, library = digest(manifest, binary), cache.load_copy(binary)
        self._add(name, library, manifest, job.translation.found)

    def _tune(self, job: "Job") -> bool:
        if self._options.target not in foreign.GPU_TARGETS:
            return job.tune()
        with foreign.on_device().on_host(self._options.target, job.translation.arguments):
            return job.tune()

    def _add(self, name: str, library: Any, manifest: Any, found: Sequence[Any]) -> None:
        for text, file, line in manifest["warnings"]:
            if (text, file, line) not in self._warned:
                warnings.warn_explicit(text, UserWarning, file, line)
                self._warned.add((text, file, line))
        self._dispatcher = self._dispatcher or binder.Dispatcher()
        self._dispatcher.add(library, manifest, found)
        self._dispatch = self._dispatcher.call
        self._loaded[name] = manifest


@contextlib.contextmanager
def _meanwhile(prepare: Callable[[], object]) -> Iterator[None]:
    """Runs a memoized function that waits for the C compiler, while Python does other work."""

    def attempt() -> None:
        with contextlib.suppress(Exception):  # The caller that needs its result meets it again.
            prepare()

    (thread := threading.Thread(target=attempt, name="headrace")).start()
    try:
        yield
    finally:
        thread.join()


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    target: str | None = None,
    strict: bool = False,
    libraries: Libraries | None = None,
    tune: bool = False,
    comm: Any = None,
    max_row: int | None = None,
) -> JitFunction[P, R]: ...
@overload
def jit(
    *,
    target: str | None = None,
    strict: bool = False,
    libraries: Libraries | None = None,
    tune: bool = False,
    comm: Any = None,
    max_row: int | None = None,
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...
def jit(
    function: Any = None,
    /,
    *,
    target: str | None = None,
    strict: bool = False,
    libraries: Libraries | None = None,
    tune: bool = False,
    comm: Any = None,
    max_row: int | None = None,
) -> Any:
    """Compiles a NumPy function to native code.

    `target` is "cpu", "cuda", "cuda-sim", "sve" or "hls"; by default HEADRACE_TARGET, or "cpu".
    `strict` turns off fused multiply-add, reordered sums and vector math. `libraries` gives, for a
    class of library nodes or for one node, the implementations to try in order. With `tune`, the
    first call times a few schedules on copies of its arguments, and the fastest is cached. The
    ranks of `comm`, an mpi4py communicator, call it together and divide its work. On an FPGA,
    `max_row` is the longest row that a line buffer holds.
    """
    options, team = parse_options(target, strict, libraries, tune, max_row), team_for(comm)

    def decorate(function: Any) -> Any:
        function = function.__wrapped__ if isinstance(function, JitFunction) else function
        if not isinstance(function, FunctionType):
            raise TypeError(f"jit takes a Python function, not {type(function).__name__}")
        return JitFunction(function, options, team)

    return decorate if function is None else decorate(function)
