"""The states of a block and their edges, which are derived and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass

from headrace.ir.data import Memlet
from headrace.ir.effects import effects, memlets
from headrace.ir.nodes import Block, Branch, Leave, Loop, Node, Region, Return, State, While

CONTROL_FLOW = (Loop, While, Branch, Region, Leave, Return)


@dataclass(frozen=True)
class Edge:
    """`memlet` flows from the last node in the state that wrote its container, if there is one."""

    producer: Node | None
    consumer: Node
    memlet: Memlet


def split_states(block: Block) -> Iterator[Block | Node]:
    """The block as runs of dataflow nodes, and the control flow between them."""
    run: list[Node] = []
    for node in block:
        if run and isinstance(node, (State, *CONTROL_FLOW)):
            yield tuple(run)
            run = []
        if isinstance(node, CONTROL_FLOW):
            yield node
        elif not isinstance(node, State):
            run.append(node)
    if run:
        yield tuple(run)


def edges(state: Block) -> Iterator[Edge]:
    writers: dict[str, Node] = {}
    for node in state:
        for memlet in memlets(node):
            if not memlet.is_write or memlet.wcr:
                yield Edge(writers.get(memlet.container), node, memlet)
        writers.update(dict.fromkeys(effects(node).writes, node))
