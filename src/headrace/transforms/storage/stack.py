"""Puts scalars and small arrays on the stack, unless something may outlive them."""

from dataclasses import replace

from headrace.expr import value_of
from headrace.ir import (
    Alloc,
    Bind,
    Block,
    Graph,
    Map,
    Operation,
    Return,
    Schedule,
    Storage,
    View,
    Window,
    containers,
    effects,
    operands,
    walk,
    with_blocks,
)
from headrace.transforms.core.base import Settings

_THREADED = (Schedule.THREADS, Schedule.BALANCED_THREADS)
_MOST_BYTES = 1 << 17  # In all, since a thread's stack may be small.


def assign_storage(graph: Graph, settings: Settings) -> Graph:
    escaping, declared = set[str](), containers(graph)
    for node in walk(graph.body):
        if isinstance(node, Bind | View):
            escaping.add(node.first.container)
        elif isinstance(node, Map) and node.schedule in _THREADED:
            # Threads get copies of the scalars in registers.
            escaping.update(name for name in effects(node).writes if not declared[name].shape)
        elif isinstance(node, Return) or (isinstance(node, Operation) and node.NEEDS_OWNERS):
            escaping.update(x.container for x in operands(node) if isinstance(x, Window))
    room = _MOST_BYTES

    def visit(block: Block) -> Block:
        nonlocal room
        result = []
        for node in block:
            if isinstance(node, Alloc) and node.container.storage is Storage.HEAP:
                container, count = node.container, value_of(node.container.size)
                size = (
                    count * container.type.size * bool(container.shape)
                    if count is not None
                    else None
                )
                if (
                    size is not None
                    and size <= min(settings.machine.thresholds.largest_stack_array, room)
                    and container.name not in escaping
                ):
                    room -= size
                    node = replace(node, container=replace(container, storage=Storage.REGISTER))
            result.append(with_blocks(node, map(visit, node.blocks)))
        return tuple(result)

    return replace(graph, body=visit(graph.body))
