"""A graph as a callable. Each form of call gets its own binding, and then costs no Python."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.api import reporting
from headrace.api.signature import Call, Held
from headrace.expr import (
    INDEX,
    Const,
    Expr,
    Symbol,
    at_most,
    cast,
    evaluate,
    substitution,
    type_of,
)
from headrace.ir import (
    Container,
    Graph,
    Let,
    Names,
    Return,
    block_effects,
    fitting,
    rewrite_field,
    validate,
)
from headrace.ir.inference import infer
from headrace.runtime import binder, cache, foreign
from headrace.runtime.native_copies import Copies
from headrace.runtime.probes import Probe, Test, digest, overlaps_itself
from headrace.targets import choice
from headrace.targets.base import Program
from headrace.transforms import pipelines
from headrace.transforms.core.base import Settings

_NO_FIT = object()


class CompiledSDFG:
    """What `SDFG.compile` gives. Call it like the graph."""

    def __init__(self, graph: Graph, settings: Settings, held: Held) -> None:
        validate(graph)
        self._held, self._defaults, self._settings = held, dict(held.defaults), settings
        self._written = block_effects(graph.body).writes
        self._libraries: dict[str, Any] = {}
        with reporting.UserFramesOnly(), reporting.compiling(graph.name):
            self._graph = lowered(graph, settings)
            self.source = self._prepared(for_usual_calls(self._graph)).source
            self._dispatcher = binder.Dispatcher()
        self._dispatch: Callable[..., Any] = self._dispatcher.call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._dispatch(args, kwargs, self._defaults, _NO_FIT)
        return self._call_slowly(args, kwargs) if result is _NO_FIT else result

    def __repr__(self) -> str:
        return f"<compiled sdfg {self._graph.name}>"

    def _call_slowly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with reporting.UserFramesOnly():
            if arrays := foreign.device_arrays(args, kwargs):
                target = self._settings.machine.target
                return foreign.on_device().call(self, target, arrays, args, kwargs)
            self._add_variant(Call(self._graph, args, kwargs, self._defaults))
        if (result := self._dispatch(args, kwargs, self._defaults, _NO_FIT)) is _NO_FIT:
            raise ValueError(f"an argument of {self._graph.name} changes each time it is read")
        return result

    def _add_variant(self, call: Call) -> None:
        graph = _taking(self._graph, [x for x in self._graph.symbols if x.name in call])
        places = [graph.interface.place_of(x.name) for x in graph.parameters]
        arguments = [
            call.read(place, Test.SCALAR)
            if isinstance(x, Symbol)
            else call.read_array(place, is_dense=x.given_strides is None)
            for place, x in zip(places, graph.parameters, strict=True)
        ]
        _require_fit(graph, arguments, list(map(str, places)), self._written)
        written = [k for k, x in enumerate(graph.parameters) if x.name in self._written]
        Copies(call.probes, written).require_apart(call.found)
        with reporting.compiling(graph.name):
            program, library = self._build(_converting(graph, arguments))
            manifest = manifest_for(graph, program, call.probes, self._written)
            self._dispatcher.add(library, manifest, call.found, self._held.objects)
            self._dispatch = self._dispatcher.call

    def _prepared(self, graph: Graph) -> Program:
        return self._build(graph)[0]

    def _build(self, graph: Graph) -> tuple[Program, Any]:
        program = choice.emit(graph, self._settings)
        environment = cache.environment_key(self._settings.machine.target)
        key = digest(program.source, program.links, program.imports, environment)
        if key not in self._libraries:
            self._libraries[key] = self._library(key, program)
        return program, self._libraries[key]

    def _library(self, key: str, program: Program) -> Any:
        cached = next(filter(None, (entry.load() for entry in cache.entries(key))), None)
        return cached or cache.store(key, program.build(), {})[1]


class RankedSDFG(CompiledSDFG):
    """One that MPI ranks call together. Only a call builds it, so that one rank may read it."""

    def __init__(self, graph: Graph, settings: Settings, held: Held) -> None:
        assert settings.ranks
        self._team = settings.ranks.team
        super().__init__(graph, settings, held)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._team.together(lambda: f"a call of {self._graph.name}"):
            return super().__call__(*args, **kwargs)

    def _prepared(self, graph: Graph) -> Program:
        return choice.emit(graph, self._settings)

    def _library(self, key: str, program: Program) -> Any:
        if self._settings.ranks and not self._settings.ranks.divides:
            return super()._library(key, program)
        binary = self._team.from_first(lambda: cache.built(key, program.build))
        self._team.agree(digest(program.source))  # Or its sites would not be this rank's.
        return cache.load_copy(binary)


def lowering(settings: Settings) -> list[pipelines.Pass]:
    """What is done to a graph that is compiled as it stands."""
    return [*pipelines.AS_WRITTEN, *choice.lowering(settings)]


def lowered(graph: Graph, settings: Settings) -> Graph:
    if not (graph.body and isinstance(graph.body[-1], Return)):  # A call must end at a site.
        graph = replace(graph, body=(*graph.body, Return(["literal", None])))
    return pipelines.run(lowering(settings), graph, replace(settings, notes=[]))


def printed(graph: Graph, settings: Settings) -> Program:
    """The code for a graph as it stands. It is not built, so any machine can print it."""
    validate(graph)
    with reporting.UserFramesOnly(), reporting.compiling(graph.name):
        return choice.emit(for_usual_calls(lowered(graph, settings)), settings)


def for_usual_calls(graph: Graph) -> Graph:
    """They pass only the symbols that the arrays do not determine."""
    inferred = infer(graph.parameters, graph.symbols).values
    return _taking(graph, [x for x in graph.symbols if x not in inferred])


def manifest_for(
    graph: Graph, program: Program, probes: list[Probe], written: frozenset[str]
) -> binder.Manifest:
    return binder.Manifest(
        probes=probes,
        written=[k for k, x in enumerate(graph.parameters) if x.name in written],
        overlapping=[
            (i, j)
            for (j, x), (i, y) in itertools.combinations(enumerate(graph.parameters), 2)
            if x.name in getattr(y, "aliases", ())
        ],
        sites=program.sites,
        imports=program.imports,
        links=program.links,
        warnings=(),
        rank=0,
    )


def _taking(graph: Graph, given: Sequence[Symbol]) -> Graph:
    """The graph for calls that pass these symbols."""
    inferred = tuple(x for x in graph.symbols if x not in given)
    return replace(graph, parameters=(*graph.parameters, *given), symbols=inferred)


def _converting(graph: Graph, arguments: Sequence[Any]) -> Graph:
    """The graph for numbers of the types that `arguments` have."""
    names, parameters = Names(graph), list(graph.parameters)
    converted: dict[Symbol, Expr] = {}
    guards: list[Expr] = []
    for k, (wanted, value) in enumerate(zip(graph.parameters, arguments, strict=True)):
        if isinstance(wanted, Symbol) and (given := type_of(type(value))).c != wanted.type.c:
            parameters[k] = symbol = names.symbol(wanted.name, given)
            converted[wanted] = cast(symbol, wanted.type)
            if wanted.type.is_integer:
                low, high = zip(given.limits, wanted.type.limits, strict=True)
                guards.append(at_most(Const(max(low), given), symbol))
                guards.append(at_most(symbol, Const(min(high), given)))
    rewrite = substitution(converted)
    return replace(
        graph,
        parameters=tuple(rewrite_field(x, rewrite) for x in parameters),
        persistent=rewrite_field(graph.persistent, rewrite),
        guards=(*guards, *map(rewrite, graph.guards)),
        body=(*(Let(symbol, value) for symbol, value in converted.items()), *graph.body),
    )


def _require_fit(
    graph: Graph, arguments: Sequence[Any], names: Sequence[str], written: frozenset[str]
) -> None:
    arrays = []
    for name, parameter, value in zip(names, graph.parameters, arguments, strict=True):
        if isinstance(parameter, Symbol):
            fitting.require_number(name, value, parameter.type)
            if type(value) is int:
                fitting.require_number(name, value, INDEX)
        else:
            fitting.require_array(name, value, parameter.type, len(parameter.shape))
            _require_layout(name, value, parameter, parameter.name in written)
            arrays.append((name, parameter, value))
    for (name, one, x), (other_name, other, y) in itertools.combinations(arrays, 2):
        is_expected = one.name in other.aliases or written.isdisjoint((one.name, other.name))
        if not is_expected and np.may_share_memory(x, y):
            raise ValueError(f"{name} and {other_name} overlap, and one is written to; pass a copy")
    values = fitting.symbol_values(graph.parameters, graph.symbols, arguments, names)
    for guard in graph.guards:
        if not evaluate(guard, values):
            given = ", ".join(f"{x} is {values[x]}" for x in sorted(guard.symbols, key=repr))
            raise ValueError(
                f"{graph.name} was made on the assumption `{guard}`, but {given}; "
                "make an SDFG for these arguments"
            )


def _require_layout(name: str, array: Any, container: Container, is_written: bool) -> None:
    if type(array) not in (np.ndarray, np.memmap):
        raise TypeError(f"{name} is a {type(array).__name__}; pass np.asarray of it")
    if container.given_strides is None and not array.transpose(container.order).flags.c_contiguous:
        order = "C" if list(container.order) == sorted(container.order) else "Fortran"
        raise TypeError(f"{name} must be contiguous in {order} order; pass such a copy")
    if is_written and not array.flags.writeable:
        raise ValueError(f"{name} is written to, but it is read-only")
    if is_written and overlaps_itself(array):
        raise ValueError(f"{name} is written to, but several of its positions share one element")
