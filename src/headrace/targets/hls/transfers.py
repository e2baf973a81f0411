"""States where the host uses what a kernel may have changed, or may need again."""

from dataclasses import replace

from headrace.ir import (
    Alloc,
    Bind,
    Block,
    Graph,
    Node,
    Return,
    Storage,
    View,
    effects,
    own_reads,
    splice,
    walk,
    with_blocks,
)
from headrace.targets.hls.nodes import Fetch, Launch
from headrace.transforms.core.base import Context, Settings

_ONLY_NAMES = Launch | View | Bind | Return  # The call's end brings back what it returns.


def add_transfers(graph: Graph, settings: Settings) -> Graph:
    context = Context(graph, settings)
    launches = (effects(x) for x in walk(graph.body) if isinstance(x, Launch))
    used = frozenset[str]().union(*(x.reads for x in launches))
    # Through a reference, a view may show memory whose container is no longer in scope.
    renamed = {x.first.container for x in walk(graph.body) if isinstance(x, Bind | View)}
    renamed |= {x.container.name for x in walk(graph.body) if isinstance(x, View)}
    shared = context.dependences.with_aliases(used | renamed) if used else used

    def fetch(node: Node, reads: frozenset[str], writes: frozenset[str], is_total: bool) -> Block:
        inputs, outputs = (
            tuple(context.containers[x].whole for x in sorted(names & shared))
            for names in (reads - writes, writes)
        )
        is_needed = inputs or outputs or (is_total and used)
        return (Fetch(inputs, outputs, is_total, source=node.source),) if is_needed else ()

    def visit(block: Block) -> Block:
        result: list[Node] = []
        for node in block:
            seen = effects(node)
            if any(isinstance(x, _ONLY_NAMES) for x in walk((node,))):
                result += fetch(node, own_reads(node), frozenset(), False)
                node = with_blocks(node, map(visit, node.blocks))
            else:
                result += fetch(node, seen.reads, seen.writes, seen.calls_back)
            result.append(node)
        return tuple(result)

    def placed(node: Node) -> Block:
        """Only the heap tells the runtime when memory dies. What stays on the chip needs none."""
        if not isinstance(node, Alloc):
            return (node,)
        if node.container.name in used:
            return (replace(node, container=replace(node.container, storage=Storage.HEAP)),)
        return (node,) if node.container.name in named else ()

    leaves = [effects(x) for x in walk(graph.body) if not x.BLOCKS]
    named = set[str]().union(*map(own_reads, walk(graph.body)))
    named = named.union(*(x.reads | x.writes for x in leaves))
    return replace(graph, body=splice(visit(graph.body), placed))
