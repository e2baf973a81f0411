"""What threads share and no accumulator can stand in for: streams, and users' own resolutions."""

from dataclasses import replace

from headrace.analysis import block_work
from headrace.expr import Resolver, value_of
from headrace.ir import (
    Alloc,
    AtomicUpdate,
    Block,
    Container,
    For,
    Map,
    Node,
    Push,
    Storage,
    Tasklet,
    effects,
    memlets,
    replace_elements,
    rewrite_nodes,
    walk,
)
from headrace.transforms.core.base import Context, Refusal

_WIDEST_ATOMIC = 8


def with_atomics(loop: Map, container: Container, work_per_atomic: int) -> Map:
    """The map with each update of `container` made in one step, if that beats one thread."""
    name = container.name
    if not all(isinstance(x.wcr, Resolver) for x in memlets(loop) if x.container == name):
        raise Refusal(f"its iterations use {name} for more than one reduction")
    if container.type.size > _WIDEST_ATOMIC:
        raise Refusal(f"the processor cannot update an element of {name} in one step")

    def atomic(node: Node, around: Block) -> Block:
        if not (isinstance(node, Tasklet) and node.target.container == name):
            return (node,)
        *_, inner = (x for x in (loop, *around) if isinstance(x, For))
        if (value_of(block_work(inner.body)) or work_per_atomic) < work_per_atomic:
            raise Refusal(f"its threads would mostly wait for each other to update {name}")
        return (AtomicUpdate(node.target, node.value, node.wcr, source=node.source),)

    return replace(loop, body=rewrite_nodes(loop.body, atomic))


def with_own_streams(loop: Map, context: Context) -> tuple[Block, Map, Block]:
    """What opens a part, the map, and what closes a part, such that each pushes on its own."""
    opening: list[Node] = []
    closing: list[Node] = []
    for name in sorted(effects(loop).writes):
        shared = context.containers.get(name)
        if shared is None or shared.storage is not Storage.STREAM:
            continue
        users = (x for x in walk(loop.body) if not x.BLOCKS and effects(x).touches(name))
        if not all(isinstance(x, Push) and x.outputs[0].container == name for x in users):
            raise Refusal(f"its iterations take from the stream {name}")
        own = replace(shared, name=context.names.fresh(name))
        opening.append(Alloc(own, source=loop.source))
        closing.append(Push((own.whole,), (shared.whole,), source=loop.source))
        loop = replace(loop, body=replace_elements(loop.body, name, lambda _: own.at()))  # noqa: B023
    return tuple(opening), loop, tuple(closing)
