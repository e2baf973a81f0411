"""A whole graph as one node. Its expansions inline it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from headrace.expr import ONE, ZERO, Expr, Symbol, equal, select, substitute
from headrace.ir import Block, Container, Graph, Library, Source, Window, block_effects, fitting
from headrace.ir.inference import infer, measures
from headrace.library.expansions import Expansion, Surroundings, expansion
from headrace.library.inlining import inline

PORTABLE = "portable"


@dataclass(frozen=True, eq=False)
class Nested(Library):
    """Runs one of `graphs`, which all compute the same. Each has a name in `implementations`.

    `connectors` names the parameter or symbol behind each input, and then each output. The outputs
    beyond those receive the values that the graph returns.
    """

    name: str = field(repr=False)
    connectors: tuple[str, ...] = field(repr=False)
    implementations: tuple[str, ...] = field(repr=False)
    graphs: tuple[Graph, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if not self.graphs or len(self.graphs) != len(self.implementations):
            raise ValueError(f"{self.name} needs one graph for each of its implementations")
        if not len(self.inputs) <= len(self.connectors) <= len(self.inputs + self.outputs):
            raise ValueError(f"the connectors of {self.name} do not match its operands")

    @property
    def title(self) -> str:
        return f"{self.name}@{self.source.line}"

    @property
    def contents(self) -> Block:
        return tuple(node for graph in self.graphs for node in graph.body)

    @property
    def expansions(self) -> dict[str, Expansion["Nested"]]:
        graphs = zip(self.implementations, self.graphs, strict=True)
        return {name: functools.partial(_inlined, graph) for name, graph in graphs}


@expansion(Nested, PORTABLE)
def portable(node: Nested, at: Surroundings) -> Block:
    return _inlined(node.graphs[0], node, at)


def _inlined(graph: Graph, node: Nested, at: Surroundings) -> Block:
    operands = node.inputs + node.outputs
    results = node.outputs[len(node.connectors) - len(node.inputs) :]
    given = dict(zip(node.connectors, operands, strict=False))
    return inline(graph, given, results, node.source, at)


def nested(
    name: str,
    graphs: Mapping[str, Graph],
    given: Mapping[str, Window | Expr],
    results: Sequence[Window] = (),
    source: Source = Source(),  # noqa: B008
) -> Nested:
    """The node for operands `given` by the names of the graphs' parameters and symbols."""
    written = written_by(graphs.values())
    outputs = {k: x for k, x in given.items() if k in written and isinstance(x, Window)}
    inputs = {k: x for k, x in given.items() if k not in outputs}
    return Nested(
        tuple(inputs.values()),
        (*outputs.values(), *results),
        name,
        (*inputs, *outputs),
        tuple(graphs),
        tuple(graphs.values()),
        source=source,
    )


def written_by(graphs: Iterable[Graph]) -> frozenset[str]:
    return frozenset().union(*(block_effects(graph.body).writes for graph in graphs))


def with_symbols(
    graph: Graph, given: Mapping[str, Window | Expr], containers: Mapping[str, Container]
) -> dict[str, Window | Expr]:
    """`given`, and the symbols that it leaves out, from the windows' shapes and strides.

    Raises TypeError for one that they do not determine.
    """
    missing = [x for x in graph.symbols if x.name not in given]
    solved, every = infer(graph.parameters, missing), list(measures(graph.parameters))
    known = {
        x: y
        for x in graph.inputs
        if isinstance(x, Symbol) and isinstance(y := given.get(x.name), Expr)
    }
    for measure in every:
        window = given.get(graph.parameters[measure.position].name)
        known[measure.symbol] = ZERO  # Inlining reports an operand that does not fit.
        if isinstance(window, Window) and measure.axis < len(window.shape):
            is_shape = measure.field == "shape"
            sizes = window.shape if is_shape else window.strides(containers[window.container])
            known[measure.symbol] = sizes[measure.axis]
    for symbol in missing:
        if symbol not in solved.values:
            names = [x.name for x in graph.parameters]
            raise TypeError(fitting.undetermined(symbol, every, names))
    # Where an empty array leaves a symbol open, inlining is to report it as it does a negative one.
    values = {
        x: select(equal(solved.divisors.get(x, ONE), 0), -1, solved.values[x]) for x in missing
    }
    return {**given, **{x.name: substitute(value, known) for x, value in values.items()}}
