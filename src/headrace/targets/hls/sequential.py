"""Any nest as one element, which reaches memory at random and pipelines its innermost loops."""

from dataclasses import replace

from headrace.expr import value_of
from headrace.ir import (
    Alloc,
    Block,
    For,
    Map,
    Node,
    State,
    Storage,
    While,
    effects,
    walk,
    with_blocks,
)
from headrace.targets.hls.circuit import Circuit
from headrace.targets.hls.nodes import OnChip, Pipelined, Unrolled
from headrace.transforms.core.base import Context

_MOST_UNROLLED, _MOST_REGISTERS = 8, 64


def sequential(block: Block, context: Context) -> Circuit:
    circuit = Circuit(context, block[0].source)
    with circuit.element("compute") as body:
        body.add(*as_hardware(block))
    return circuit


def as_hardware(block: Block, is_in_loop: bool = False) -> Block:
    return tuple(_as_hardware(x, is_in_loop) for x in block if not isinstance(x, State))


def _as_hardware(node: Node, is_in_loop: bool) -> Node:
    if isinstance(node, Alloc):
        container = replace(node.container, storage=Storage.REGISTER)
        return OnChip(container, int(value_of(container.size) > _MOST_REGISTERS))
    is_inside = is_in_loop or isinstance(node, For | While)
    node = with_blocks(node, (as_hardware(x, is_inside) for x in node.blocks))
    if not isinstance(node, For) or has_loops(node.body):
        return node
    parts = node.symbol, node.start, node.stop, node.body
    if is_in_loop and isinstance(node, Map) and 0 < (value_of(node.extent) or 0) <= _MOST_UNROLLED:
        return Unrolled(*parts)
    return Pipelined(*parts, isinstance(node, Map) and not effects(node).resolves_conflicts)


def has_loops(block: Block) -> bool:
    return any(isinstance(x, For | While) and not isinstance(x, Unrolled) for x in walk(block))
