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
    Trait,
    While,
    effects,
    rewrite_nodes,
    walk,
)
from headrace.ir.thresholds import Thresholds
from headrace.targets.hls.circuit import Circuit
from headrace.targets.hls.nodes import OnChip, Pipelined, Unrolled
from headrace.transforms.core.base import Context


def sequential(block: Block, context: Context) -> Circuit:
    circuit = Circuit(context, block[0].source)
    with circuit.element("compute") as body:
        body.add(*as_hardware(block, context.thresholds))
    return circuit


def as_hardware(block: Block, thresholds: Thresholds, is_in_loop: bool = False) -> Block:
    def converted(node: Node, around: Block) -> Block:
        is_inside = is_in_loop or any(x.traits & (Trait.FOR | Trait.WHILE) for x in around)
        return () if isinstance(node, State) else (_as_hardware(node, thresholds, is_inside),)

    return rewrite_nodes(block, converted)


def _as_hardware(node: Node, thresholds: Thresholds, is_in_loop: bool) -> Node:
    if isinstance(node, Alloc):
        container = replace(node.container, storage=Storage.REGISTER)
        return OnChip(container, int(value_of(container.size) > thresholds.most_hardware_registers))
    if not isinstance(node, For) or has_loops(node.body):
        return node
    parts = node.symbol, node.start, node.stop, node.body
    is_short = 0 < (value_of(node.extent) or 0) <= thresholds.longest_hardware_unrolling
    if is_in_loop and isinstance(node, Map) and is_short:
        return Unrolled(*parts)
    return Pipelined(*parts, isinstance(node, Map) and not effects(node).resolves_conflicts)


def has_loops(block: Block) -> bool:
    return any(isinstance(x, For | While) and not isinstance(x, Unrolled) for x in walk(block))
