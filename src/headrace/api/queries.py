"""What users may ask of a graph. The answers are small records, apart from the graph's classes."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from headrace import ir
from headrace.analysis import Facts, propagate
from headrace.analysis.counting import count_points
from headrace.analysis.strides import stride_along
from headrace.expr import Expr, Symbol, evaluate, substitute, substitution, value_of
from headrace.ir import states as ir_states
from headrace.ir.edit import definitions
from headrace.ir.labels import labelled
from headrace.ir.text import describe


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """An integer in terms of symbols. A constant one equals its value."""

    _expr: Expr

    @property
    def free_symbols(self) -> frozenset[str]:
        return frozenset(symbol.name for symbol in self._expr.symbols)

    def evaluate(self, values: Mapping[Any, Any] | None = None, /, **by_name: Any) -> int:
        """Its value. The keys of `values` are names or `hr.symbol`s; unneeded ones are ignored."""
        given = {str(key): value for key, value in (values or {}).items()} | by_name
        if missing := sorted(self.free_symbols - given.keys()):
            raise TypeError(f"{self} needs a value for {', '.join(missing)}")
        known = {symbol: given[symbol.name] for symbol in self._expr.symbols}
        known |= {x: operator.index(value) for x, value in known.items() if x.type.is_integer}
        return int(evaluate(self._expr, known))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expression):
            return self._expr is other._expr
        return other is not None and bool(value_of(self._expr) == other)

    def __hash__(self) -> int:
        return hash(self._expr if (value := value_of(self._expr)) is None else value)

    def __repr__(self) -> str:
        return self._expr.text


class Range(NamedTuple):
    start: Expression
    stop: Expression

    def __repr__(self) -> str:
        is_single = self.stop._expr is self.start._expr + 1
        return repr(self.start) if is_single else f"{self.start}:{self.stop}"


class Count(NamedTuple):
    value: Expression | None  # None if it is unknown.
    is_exact: bool  # Otherwise `value` is an upper bound.

    def __repr__(self) -> str:
        return (
            "unknown" if self.value is None else f"{'at most ' * (not self.is_exact)}{self.value}"
        )


class Array(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]  # In elements.
    is_transient: bool  # Otherwise it is an argument.


class Node(NamedTuple):
    label: str  # As `SDFG.apply` takes it.
    kind: str
    text: str
    line: int

    def __repr__(self) -> str:
        return f"<{self.label} `{self.text}`>"


@dataclass(frozen=True)
class _Place:
    """What surrounds a state."""

    graph: ir.Graph
    containers: Mapping[str, ir.Container]
    values: Mapping[Symbol, Expr]  # Of the `Let`s that read no data.
    loops: tuple[ir.Axis, ...] = ()
    is_certain: bool = True  # It is reached in every iteration of those.
    is_bounded: bool = True  # It is in no `While`.

    def count(
        self, axes: tuple[ir.Axis, ...], outer: tuple[ir.Axis, ...], is_certain: bool
    ) -> Count:
        facts = Facts.on_entry(self.graph)
        for axis in outer:
            facts.declare(axis.symbol, axis.start, None if axis.stop is None else axis.stop - 1)
        value, is_exact = count_points(axes, facts)
        if value is None or not value.symbols <= {*self.graph.inputs, *(x.symbol for x in outer)}:
            return Count(None, False)
        return Count(Expression(value), is_exact and is_certain)

    def plain(self, x: Expr | None) -> Expr | None:
        return None if x is None else substitute(x, self.values)

    def plain_axis(self, axis: ir.Axis | ir.For) -> ir.Axis:
        return ir.Axis(axis.symbol, self.plain(axis.start), self.plain(axis.stop))

    def memlet(self, memlet: ir.Memlet, node: ir.Node) -> "Memlet":
        indices = memlet.indices and tuple(map(self.plain, memlet.indices))
        plain = replace(memlet, indices=indices, axes=tuple(map(self.plain_axis, memlet.axes)))
        depth = sum(not axis.symbol.name.startswith("%") for axis in memlet.axes)
        return Memlet(plain, depth, any(isinstance(x, ir.While) for x in ir.walk((node,))), self)


@dataclass(frozen=True, repr=False)
class Memlet:
    """The data that moves in one iteration of the `maps` around it."""

    _memlet: ir.Memlet
    _depth: int  # How many of its axes are outside it.
    _may_repeat: bool  # Its node holds a `While`.
    _place: _Place = field(compare=False)

    @property
    def container(self) -> str:
        return self._memlet.container

    @property
    def is_write(self) -> bool:
        return self._memlet.is_write

    @property
    def wcr(self) -> str | None:
        return self._memlet.wcr.name if self._memlet.wcr else None

    @property
    def maps(self) -> tuple[str, ...]:
        """The labels of the maps, and the loops within them, that it is inside; outermost first."""
        return tuple(axis.symbol.name for axis in self._memlet.axes[: self._depth])

    @property
    def subset(self) -> tuple[Range, ...]:
        """A box around the elements, if any move. It is whole where data picks them."""
        inner = replace(self._memlet, axes=self._memlet.axes[self._depth :])
        subset = propagate(inner, self._place.containers[self.container]).subset
        return tuple(Range(*map(Expression, ends)) for ends in subset)

    @property
    def volume(self) -> Count:
        """How many elements move, repeats included."""
        memlet, place = self._memlet, self._place
        if memlet.indices is None or (memlet.is_dynamic and self._may_repeat):
            return Count(None, False)
        outer = place.loops + memlet.axes[: self._depth]
        return place.count(memlet.axes[self._depth :], outer, not memlet.is_dynamic)

    def propagate(self, out_of: str | None = None) -> "Memlet":
        """The memlet as seen from outside the map `out_of`, by default from outside them all."""
        if out_of is not None and out_of not in self.maps:
            raise ValueError(f"{self} is not inside the map {out_of!r}, but in {list(self.maps)}")
        return replace(self, _depth=0 if out_of is None else self.maps.index(out_of))

    def stride(self, along: str) -> Expression | None:
        """By how many elements it moves on per iteration of a map or loop; None if data decides."""
        names = [*(axis.symbol.name for axis in self._place.loops), *self.maps]
        if along not in names:
            raise ValueError(f"{self} is not inside the map or loop {along!r}, but in {names}")
        memlet, container = self._memlet, self._place.containers[self.container]
        stride = stride_along(memlet, Symbol(along), container)
        return None if stride is None else Expression(stride)

    def __repr__(self) -> str:
        return f"{self.container}{list(self.subset)}" + (f" ({self.wcr})" if self.wcr else "")


class Edge(NamedTuple):
    """None stands for the container: as it was before the state, or as a write leaves it."""

    producer: Node | None
    consumer: Node | None
    memlet: Memlet


@dataclass(frozen=True, eq=False, repr=False)
class State:
    label: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    _place: _Place

    @property
    def executions(self) -> Count:
        """How often it runs in a call that raises nothing."""
        place = self._place
        return (
            place.count(place.loops, (), place.is_certain)
            if place.is_bounded
            else Count(None, False)
        )

    def __repr__(self) -> str:
        return f"<state {self.label}: {', '.join(node.label for node in self.nodes) or 'empty'}>"


def states(graph: ir.Graph) -> list[State]:
    place, found = _outermost(graph), []
    records = {node: _record(label, node) for label, _, node in labelled(graph)}
    labels = (label for label, _ in ir_states.labelled_states(graph.body))
    for label, (run, inner) in zip(labels, _runs(graph.body, place), strict=True):
        reads = (
            Edge(
                records[x.producer] if x.producer else None,
                records[x.consumer],
                inner.memlet(x.memlet, x.consumer),
            )
            for x in ir_states.edges(run.nodes)
            if x.memlet.container in place.containers and (x.producer or not x.memlet.is_write)
        )
        writes = (
            Edge(records[node], None, inner.memlet(memlet, node))
            for node in run.nodes
            for memlet in ir.memlets(node)
            if memlet.is_write and memlet.container in place.containers
        )
        found.append(
            State(label, tuple(map(records.__getitem__, run.nodes)), (*reads, *writes), inner)
        )
    return found


def state(graph: ir.Graph, label: str) -> State:
    found = {x.label: x for x in states(graph)}
    if label not in found:
        raise ValueError(
            f"{graph.name} has no state {label!r}; its states are {list(found)}. "
            "Simplifying fuses states, and drops their names."
        )
    return found[label]


def arrays(graph: ir.Graph) -> dict[str, Array]:
    given = {x.name for x in graph.parameters}
    return {
        name: Array(
            x.type.dtype,
            tuple(map(Expression, x.shape)),
            tuple(map(Expression, x.strides)),
            name not in given,
        )
        for name, x in _outermost(graph).containers.items()
    }


def free_symbols(graph: ir.Graph) -> frozenset[str]:
    return frozenset(symbol.name for symbol in graph.symbols)


def _record(label: str, node: ir.Node) -> Node:
    text = describe(node).partition("  #")[0].rstrip(":")
    return Node(label, type(node).__name__, text, node.source.line)


def _outermost(graph: ir.Graph) -> _Place:
    values = definitions(graph.body)
    rewrite = substitution(values)
    containers = {name: ir.rewrite_field(x, rewrite) for name, x in ir.containers(graph).items()}
    return _Place(graph, containers, values)


def _runs(block: ir.Block, place: _Place) -> Iterator[tuple[ir_states.Run, _Place]]:
    for part in ir_states.split_states(block):
        if isinstance(part, ir_states.Run):
            yield part, place
            continue
        inner, may_leave = place, bool(ir.effects(part).exits)
        if isinstance(part, ir.Loop):
            inner = replace(inner, loops=(*place.loops, place.plain_axis(part)))
        if isinstance(part, ir.Branch) or (isinstance(part, ir.Loop) and may_leave):
            inner = replace(inner, is_certain=False)
        if isinstance(part, ir.While):
            inner = replace(inner, is_bounded=False)
        for inner_block in part.blocks:
            yield from _runs(inner_block, inner)
        if may_leave:
            place = replace(place, is_certain=False)
