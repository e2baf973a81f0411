"""The states of a block and their edges, which are derived and never stored."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from headrace.ir.data import Memlet
from headrace.ir.effects import effects, memlets
from headrace.ir.nodes import (
    Block,
    Branch,
    Function,
    Leave,
    Loop,
    Node,
    Region,
    Return,
    State,
    While,
)

CONTROL_FLOW = (Function, Loop, While, Branch, Region, Leave, Return)


@dataclass(frozen=True)
class Edge:
    """`memlet` flows from the last node in the state that wrote its container, if there is one."""

    producer: Node | None
    consumer: Node
    memlet: Memlet


class Run(NamedTuple):
    """The dataflow nodes of one state. A label that only gives a line is no name."""

    name: str | None
    nodes: Block


def split_states(block: Block) -> Iterator[Run | Node]:
    """The block as states, and the control flow between them. Only a named state may be empty."""
    name, run = None, []
    for node in (*block, State("line 0")):
        if not isinstance(node, (State, *CONTROL_FLOW)):
            run.append(node)
            continue
        if run or name:
            yield Run(name, tuple(run))
        name, run = None, []
        if not isinstance(node, State):
            yield node
        elif not re.fullmatch(r"line \d+", node.label):
            name = node.label


def labelled_states(block: Block) -> list[tuple[str, Run]]:
    """The states at any depth of control flow, in program order, each with a label of its own."""

    def runs(block: Block) -> Iterator[Run]:
        for part in split_states(block):
            yield from [part] if isinstance(part, Run) else chain(*map(runs, part.blocks))

    counts, found = Counter[str](), []
    for run in runs(block):
        counts[name := run.name or f"line {run.nodes[0].source.line}"] += 1
        found.append((name if counts[name] == 1 else f"{name}.{counts[name]}", run))
    return found


def edges(state: Block) -> Iterator[Edge]:
    writers: dict[str, Node] = {}
    for node in state:
        for memlet in memlets(node):
            if not memlet.is_write or memlet.wcr:
                yield Edge(writers.get(memlet.container), node, memlet)
        writers.update(dict.fromkeys(effects(node).writes, node))
