"""The public handle on a graph."""

from headrace.ir import Graph, to_text, validate
from headrace.transforms import pipelines
from headrace.transforms.base import Settings


class SDFG:
    """A program as a dataflow graph. `print` it to read it."""

    __module__ = "headrace"

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self._graph, self._settings = graph, settings

    @property
    def name(self) -> str:
        return self._graph.name

    def validate(self) -> None:
        """Raises ValueError, naming a node and its source line, if the graph is malformed."""
        validate(self._graph)

    def simplify(self) -> "SDFG":
        """Fuses states and removes dead code, in place."""
        self._graph = pipelines.run(pipelines.SIMPLIFY, self._graph, self._settings)
        return self

    def optimize(self) -> "SDFG":
        """Applies the optimizer that `jit` uses, in place."""
        self._graph = pipelines.run(pipelines.OPTIMIZE, self._graph, self._settings)
        return self

    def __repr__(self) -> str:
        return to_text(self._graph)
