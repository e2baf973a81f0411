"""Refuses explicit communication where it would have no meaning."""

from headrace.ir import Call, Graph, Map, Node, effects, walk
from headrace.library.messages import HEADER
from headrace.runtime.errors import CompileError
from headrace.transforms.core.base import Settings


def require_places_for_messages(graph: Graph, settings: Settings) -> Graph:
    """For a graph whose library nodes are expanded, and which is not yet divided."""
    for node in walk(graph.body):
        if _asks_ranks(node) and (settings.ranks is None or settings.ranks.divides):
            raise CompileError(
                f"{node.source}: the functions of headrace.mpi.messages need ranks that each run "
                f"all of {graph.name}.\nDecorate it, or its caller, with headrace.mpi.per_rank."
            )
        for inner in walk(node.body) if isinstance(node, Map) and effects(node).calls_back else ():
            if _asks_ranks(inner) and effects(inner).calls_back:
                raise CompileError(
                    f"{inner.source}: the iterations of a map have no order, so they cannot "
                    "communicate.\nUse a loop, or move the call out of the map."
                )
    return graph


def _asks_ranks(node: Node) -> bool:
    return isinstance(node, Call) and node.header == HEADER
