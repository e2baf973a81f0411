"""What one thread does: its share of a nest, its own arrays, and its failed checks."""

from collections.abc import Sequence
from dataclasses import replace

from headrace.expr import ONE, ZERO, Expr, floor_divide, is_op, maximum, negate, product, value_of
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Check,
    Container,
    For,
    Leave,
    Let,
    Loop,
    Node,
    Region,
    Storage,
    effects,
    splice,
)
from headrace.ir.thresholds import Thresholds
from headrace.targets.cuda.nodes import Failure, Quotient
from headrace.transforms.core.base import Context


class Shared:
    """The iterations of a rectangular nest, numbered in order, to be dealt out."""

    def __init__(self, loops: Sequence[For], context: Context) -> None:
        self.loops, self.names = loops, context.names
        self.extents = [context.facts.simplify(maximum(loop.extent, 0)) for loop in loops]
        self.count = product(self.extents)
        self.number = context.names.symbol("n")

    def dealt(self, kind: type[Loop], body: Block) -> Loop:
        lets: list[Node] = []
        rest: Expr = self.number
        for loop, extent in reversed(list(zip(self.loops, self.extents, strict=True))):
            outer: Expr = ZERO
            if loop is not self.loops[0]:
                outer, value = self.names.symbol("n"), floor_divide(rest, extent)
                lets.append((Quotient if is_op(value, "floor_divide") else Let)(outer, value))
            lets.append(Let(loop.symbol, loop.start + rest - outer * extent))
            rest = outer
        return kind(self.number, ZERO, self.count if self.loops else ONE, (*lets, *body))


def fits_registers(container: Container, thresholds: Thresholds) -> bool:
    size = value_of(container.size)
    return size is not None and (not container.shape or size <= thresholds.most_device_registers)


def with_own_arrays(block: Block, large: list[Container], thresholds: Thresholds) -> Block:
    """Small transients go to registers. The others join `large`, and are declared elsewhere."""

    def placed(node: Node) -> Block:
        if not isinstance(node, Alloc):
            return (node,)
        if fits_registers(node.container, thresholds):
            return (replace(node, container=replace(node.container, storage=Storage.REGISTER)),)
        large.append(node.container)
        return ()

    return splice(block, placed)


def failing_to(label: str, block: Block, row: Expr, column: Expr) -> Block:
    """A thread whose check fails reports it, and leaves the region `label`."""

    def reported(node: Node) -> Block:
        if type(node) is not Check:
            return (node,)
        report = node.condition, node.error, node.message, node.values
        failure = Failure(*report, (row, column), source=node.source)
        return (Branch(negate(node.condition), (failure, Leave(label)), source=node.source),)

    return splice(block, reported)


def guarded(node: Node, row: Expr, column: Expr, context: Context) -> Node:
    if not effects(node).errors:
        return node
    label = context.names.fresh("failed")
    return Region(label, failing_to(label, (node,), row, column))
