"""The forms in which a graph can be called. Each has its own binary, from one lowered graph."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from headrace.expr import Const, Expr, Symbol, Type, at_most, cast, substitution, type_of
from headrace.ir import Graph, Let, Names, rewrite_field
from headrace.ir.inference import infer


class CallForm(NamedTuple):
    given: tuple[Symbol, ...] = ()  # The graph's symbols that such calls pass.
    converted: tuple[tuple[Symbol, Type], ...] = ()  # The numbers that come in another type.

    def with_types_of(self, graph: Graph, arguments: Sequence[Any]) -> "CallForm":
        """`arguments` are for the parameters of `graph`, and then for the given symbols."""
        pairs = zip((*graph.parameters, *self.given), arguments, strict=True)
        numbers = ((x, type_of(type(value))) for x, value in pairs if isinstance(x, Symbol))
        return self._replace(converted=tuple((x, y) for x, y in numbers if y.c != x.type.c))

    def adapted(self, graph: Graph) -> Graph:
        """The graph with the parameters that such calls pass."""
        if self.given:
            inferred = tuple(x for x in graph.symbols if x not in self.given)
            graph = replace(graph, parameters=(*graph.parameters, *self.given), symbols=inferred)
        return _converting(graph, self.converted) if self.converted else graph


AS_DECLARED = CallForm()


def usual_form(graph: Graph) -> CallForm:
    """Usual calls pass only the symbols that the arrays do not determine."""
    inferred = infer(graph.parameters, graph.symbols).values
    return CallForm(tuple(x for x in graph.symbols if x not in inferred))


def _converting(graph: Graph, types: Iterable[tuple[Symbol, Type]]) -> Graph:
    names, parameters = Names(graph), list(graph.parameters)
    converted: dict[Symbol, Expr] = {}
    guards: list[Expr] = []
    for wanted, given in types:
        parameters[parameters.index(wanted)] = symbol = names.symbol(wanted.name, given)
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
