"""Gives each statement of a map's body a map of its own.

    map i in 0:n:                   alloc t[n]
      alloc t[]                     map i in 0:n: t[i] = f(a[i])
      t[] = f(a[i])         ->      map i in 0:n: b[i] = g(t[i])
      b[i] = g(t[])

What several statements share gets one more dimension. A `Let` that reads no data is repeated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from headrace.expr import ZERO, Expr, maximum
from headrace.ir import (
    Alloc,
    Block,
    Container,
    Let,
    Map,
    Node,
    Operation,
    State,
    Storage,
    Tasklet,
    View,
    Window,
    clone,
    effects,
    replace_elements,
    with_blocks,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation


class MapFission(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        parts = list(_parts(loop.body))
        if len(parts) < 2:
            raise Refusal("its body is one statement")
        raising = [part for part in parts if effects(part[-1]).errors]
        if len(raising) > 1 and len(effects(loop).errors) > 1:
            raise Refusal("another exception could be raised first")
        if sum(effects(part[-1]).calls_back for part in parts) > 1:
            raise Refusal("its native code has hidden state, and must keep its order")
        position, wide = loop.symbol - loop.start, list[Container]()
        declarations: list[Node] = []
        bodies: list[Block] = []
        for number, part in enumerate(parts):
            body, later = list(declarations), sum(parts[number + 1 :], ())
            for node in part[:-1]:
                repeated = (x for x in part[:-1] if x is node or not _reads_data(x))
                is_passed_on = node in _without_unused((*repeated, *later))
                if isinstance(node, Alloc) and sum(_is_used(node, x) for x in parts) > 1:
                    wide.append(_widened(node.container, loop, context))
                    continue
                if isinstance(node, View) and is_passed_on:
                    raise Refusal(f"its statements share the view {node.container.name}")
                body.append(node)
                if isinstance(node, Let) and _reads_data(node) and is_passed_on:
                    saved = Container(context.names.fresh(node.symbol.name), node.symbol.type)
                    wide.append(_widened(saved, loop, context))
                    body.append(Tasklet(saved.at(), node.symbol, source=node.source))
                    node = replace(node, value=saved.at())
                declarations.append(node)
            bodies.append(_without_unused((*body, part[-1])))
        maps: Block = tuple(replace(loop, body=body) for body in bodies)
        for container in wide:
            maps = _in_row(maps, container, position)
        copies = (clone((node,), context.names, {})[0] for node in maps)
        cursor.replace([*(Alloc(x, source=loop.source) for x in wide), *copies])


def _parts(body: Block) -> Iterator[Block]:
    """Each statement, after the declarations that precede it."""
    pending: list[Node] = []
    for node in body:
        pending += [] if isinstance(node, State) else [node]
        if not isinstance(node, Alloc | View | Let | State):
            yield tuple(pending)
            pending = []


def _reads_data(node: Node) -> bool:
    return isinstance(node, Let) and bool(node.value.loads)


def _is_used(declaration: Node, nodes: Sequence[Node]) -> bool:
    if isinstance(declaration, Let):
        return any(declaration.symbol in effects(node).symbols for node in nodes)
    assert isinstance(declaration, Alloc | View)
    return any(effects(node).touches(declaration.container.name) for node in nodes)


def _without_unused(body: Block) -> Block:
    kept: Block = ()
    for node in reversed(body):
        if not isinstance(node, Alloc | View | Let) or _is_used(node, kept):
            kept = (node, *kept)
    return kept


def _widened(old: Container, loop: Map, context: Context) -> Container:
    """With a row for each iteration."""
    if old.storage in (Storage.REFERENCE, Storage.STREAM) or context.dependences.is_shared(
        old.name
    ):
        raise Refusal(f"its statements share {old.name}, which is a stream or has other names")
    if not all(extent.symbols <= effects(loop).symbols for extent in old.shape):
        raise Refusal(f"the shape of {old.name} differs from one iteration to the next")
    shape = tuple(context.facts.simplify(maximum(n, 0)) for n in (loop.extent, *old.shape))
    return Container(old.name, old.type, shape, (0, *(d + 1 for d in old.order)))


def _in_row(block: Block, wide: Container, row: Expr) -> Block:
    def stepping(x: Any) -> Any:
        if isinstance(x, Window) and x.container == wide.name:
            return replace(x, steps=tuple((ZERO, *step) for step in x.steps))
        return x

    def visit(node: Node) -> Node:
        if isinstance(node, Operation):
            inputs, outputs = map(stepping, node.inputs), map(stepping, node.outputs)
            return replace(node, inputs=tuple(inputs), outputs=tuple(outputs))
        return with_blocks(node, (map(visit, inner) for inner in node.blocks))

    return tuple(
        map(visit, replace_elements(block, wide.name, lambda x: wide.at(row, *x.operands)))
    )
