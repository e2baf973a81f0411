"""Tells the runtime where the host uses what kernels use too, so that it can copy what is stale."""

from collections.abc import Iterator
from dataclasses import replace

from headrace.ir import (
    Alloc,
    Bind,
    Block,
    Callback,
    Container,
    Graph,
    Map,
    Node,
    Return,
    Storage,
    View,
    block_effects,
    effects,
    own_reads,
    walk,
    with_blocks,
)
from headrace.runtime.templates import only_wraps
from headrace.targets.cuda.nodes import Clear, DeviceProduct, Exclude, Fetch, Launch
from headrace.transforms.core.base import Context, Settings


def add_transfers(graph: Graph, settings: Settings) -> Graph:
    context, nodes = Context(graph, settings), list(walk(graph.body))
    on_device = [effects(x) for x in nodes if isinstance(x, Launch | DeviceProduct)]
    used = frozenset[str]().union(*(x.reads | x.writes for x in on_device))
    # A view may show any of them, and an argument may be on the device to start with.
    used |= {x.container.name for x in nodes if isinstance(x, View)}
    used |= {x.name for x in graph.parameters if isinstance(x, Container)}
    transfers = _Transfers(context.dependences.with_aliases(used), context)
    body = transfers.block(graph.body, {x.name for x in graph.arguments})
    return replace(graph, body=(*_exclusions(graph), *body))


def _exclusions(graph: Graph) -> Iterator[Node]:
    """One that is only read may overlap another argument unannounced, and so is left alone."""
    if offload := graph.offload:
        written = block_effects(graph.body).writes
        for names, is_inward in ((offload.exclude_copyin, True), (offload.exclude_copyout, False)):
            arrays = (x.whole for x in graph.arguments if x.name in written.intersection(names))
            yield Exclude((), tuple(arrays), is_inward)


class _Transfers:
    def __init__(self, shared: frozenset[str], context: Context) -> None:
        self.shared, self.containers = shared, context.containers

    def block(self, block: Block, scope: set[str]) -> Block:
        done, scope = list[Node](), set(scope)
        for node in block:
            if isinstance(node, Alloc | View):
                scope.add(node.container.name)
            if isinstance(node, Alloc) and self._holds_data(node.container):
                heap = replace(node.container, storage=Storage.HEAP)
                done += (
                    *self._fetch(node, scope),
                    replace(node, container=heap),
                    Clear((), (heap.whole,)),
                )
            elif isinstance(node, Alloc | View | Bind | Launch | DeviceProduct):
                done += *self._fetch(node, scope, only_own=True), node
            elif (
                isinstance(node, Map)
                or not any(map(_is_boundary, walk((node,))))
                or not node.BLOCKS
            ):
                done += *self._fetch(node, scope), node
            else:
                inner = with_blocks(node, (self.block(x, scope) for x in node.blocks))
                done += *self._fetch(node, scope, only_own=True), inner
        return tuple(done)

    def _holds_data(self, container: Container) -> bool:
        return container.name in self.shared and container.storage in (
            Storage.HEAP,
            Storage.REGISTER,
        )

    def _fetch(self, node: Node, scope: set[str], only_own: bool = False) -> Block:
        reads, writes = effects(node).reads, effects(node).writes
        if only_own:
            reads, writes = own_reads(node), frozenset()
        inputs, outputs = (
            tuple(self.containers[x].whole for x in sorted(names & self.shared & scope))
            for names in (reads - writes, writes)
        )
        if not (inputs or outputs or isinstance(node, Callback)):
            return ()
        is_result = isinstance(node, Return) and only_wraps(node.template)
        is_result = is_result and not own_reads(node)
        return (Fetch(inputs, outputs, is_result, source=node.source),)


def _is_boundary(node: Node) -> bool:
    """Whether the host's needs must be stated inside the blocks around it."""
    return isinstance(node, Launch | DeviceProduct | View | Callback | Return)
