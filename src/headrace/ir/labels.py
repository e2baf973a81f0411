"""The names by which users point at nodes."""

from collections import Counter
from collections.abc import Iterator

from headrace.ir.edit import declared_name
from headrace.ir.nodes import Block, Graph, Node

Path = tuple[int, ...]  # A position in a block, then which block of that node, and so on.


def labelled(graph: Graph) -> Iterator[tuple[str, Path, Node]]:
    """Every node, parents first, with a label that no other has."""
    counts: Counter[str] = Counter()

    def visit(block: Block, path: Path) -> Iterator[tuple[str, Path, Node]]:
        for position, node in enumerate(block):
            counts[name := declared_name(node) or node.title] += 1
            yield name if counts[name] == 1 else f"{name}.{counts[name]}", (*path, position), node
            for side, inner in enumerate(node.blocks):
                yield from visit(inner, (*path, position, side))

    return visit(graph.body, ())
