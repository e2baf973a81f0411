"""Moves the elements of an array to other memory, where its uses allow that."""

from collections.abc import Iterator
from dataclasses import replace

from headrace.expr import ZERO, Expr, Load, bottom_up
from headrace.ir import (
    Bind,
    Block,
    Node,
    Operation,
    View,
    Window,
    effects,
    map_expressions,
    operands,
    walk,
    with_blocks,
)
from headrace.library import Copy, Product, Reduce
from headrace.transforms.core.base import Cursor, Refusal


def users(cursor: Cursor, name: str) -> list[int]:
    """The positions of the nodes after the cursor that touch a container."""
    later = range(cursor.index + 1, len(cursor.nodes))
    return [k for k in later if effects(cursor.nodes[k]).touches(name)]


def windows_on(block: Block, name: str) -> Iterator[tuple[Node, Window]]:
    for node in walk(block, lambda node: effects(node).touches(name)):
        yield from (
            (node, x) for x in operands(node) if isinstance(x, Window) and x.container == name
        )


def require_relocatable(block: Block, name: str) -> None:
    """Refuses the uses that rely on the array's address or layout."""
    for node in walk(block):
        if isinstance(node, View | Bind) and node.first.container == name:
            raise Refusal(f"{node.title} takes a view of {name}")
        if isinstance(node, View) and name in node.container.aliases:
            raise Refusal(f"{node.container.name} may be a view of {name}")
    for node, _ in windows_on(block, name):
        if not isinstance(node, Copy | Product | Reduce):
            raise Refusal(f"{node.title} needs {name} as it lies in memory")


def relocated(block: Block, name: str, home: Window) -> Block:
    """`block` with `home`, which has the array's shape, in place of the array."""

    def moved(step: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(
            sum((n * move[d] for n, move in zip(step, home.steps, strict=True)), ZERO)
            for d in range(len(home.first.operands))
        )

    def redirected(x: Window) -> Window:
        return replace(x, steps=tuple(map(moved, x.steps))) if x.container == name else x

    def visit(node: Node) -> Node:
        if isinstance(node, Operation) and effects(node).touches(name):
            inputs = tuple(redirected(x) if isinstance(x, Window) else x for x in node.inputs)
            node = replace(node, inputs=inputs, outputs=tuple(map(redirected, node.outputs)))
            return map_expressions(node, rewrite)
        return with_blocks(map_expressions(node, rewrite), (map(visit, x) for x in node.blocks))

    def rule(x: Expr) -> Expr:
        return home.at(*x.operands) if isinstance(x, Load) and x.container == name else x

    rewrite = bottom_up(rule)
    return tuple(map(visit, block))
