"""Puts several iterations into one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from headrace.expr import ZERO, Expr, Symbol, at_most, floor_divide, maximum
from headrace.ir import (
    Alloc,
    Bind,
    Block,
    For,
    Let,
    Loop,
    Map,
    Node,
    Tasklet,
    Trait,
    View,
    holds_only,
    is_steady,
    renest,
    replace_symbols,
    splice,
    unnest,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Refusal
from headrace.transforms.primitives.ordering import require_reorderable
from headrace.transforms.primitives.splitting import iterations


def unroll(context: Context, loop: For, factor: int, is_jammed: bool = False) -> Block:
    """Groups of `factor` iterations, and then the rest. If jammed, they share their inner loops."""
    groups = floor_divide(context.facts.simplify(maximum(loop.extent, 0)), factor)
    if groups is ZERO:
        raise Refusal(f"it has fewer than {factor} iterations")
    first = loop.start + loop.symbol * factor
    if is_jammed:
        body = _jammed(context, loop, first, factor)
    else:
        body = in_sequence(iterations(context, loop, first, factor))
    context.record("jam" if is_jammed else "unroll", loop, factor)
    unrolled = replace(loop, start=ZERO, stop=groups, body=body)
    rest = replace(loop, start=loop.start + groups * factor)
    if context.facts.proves(at_most(rest.stop, rest.start)):
        return (unrolled,)
    return unrolled, *context.clone((rest,))


def unroll_wholly(context: Context, loop: For, count: int) -> list[Block]:
    context.record("unroll", loop)
    return iterations(context, loop, loop.start, count)


def _jammed(context: Context, loop: For, first: Expr, count: int) -> Block:
    if not holds_only(loop, Trait.MAP):
        raise Refusal("it is more than maps and arithmetic")
    if not all(is_steady(x, loop) for x in walk(loop.body) if isinstance(x, Map)):
        raise Refusal("its rows differ in length")
    maps, inside = unnest(loop, For)
    if isinstance(loop, Loop):
        if len(maps) != 2:
            raise Refusal("its body is not one map")
        require_reorderable(context, maps, inside, [*maps[1:], loop])
    elif is_stores(inside):
        return renest(maps[1:], side_by_side(context, inside, loop.symbol, first, count))

    def together(alike: Sequence[Node]) -> Sequence[Node]:
        if not (rows := [x for x in alike if isinstance(x, Map)]):
            return alike
        bodies = (replace_symbols(x.body, {x.symbol: rows[0].symbol}) for x in rows)
        return (replace(rows[0], body=sum(bodies, ())),)

    copies = iterations(context, loop, first, count)
    return tuple(x for alike in zip(*copies, strict=True) for x in together(alike))


def is_stores(body: Block) -> bool:
    return all(isinstance(x, Let) or (isinstance(x, Tasklet) and not x.wcr) for x in body)


def side_by_side(context: Context, body: Block, symbol: Symbol, first: Expr, count: int) -> Block:
    """`count` independent iterations of a body that `is_stores`, statement by statement.

    Loads come before stores, since a C compiler cannot tell that a store leaves them alone.
    """
    steps: list[Node] = []
    for node in body:
        if isinstance(node, Tasklet):
            value = context.names.symbol(node.target.container, node.value.type)
            steps.append(Let(value, node.value, source=node.source))
            node = replace(node, value=value)
        steps.append(node)
    copies = [context.clone(tuple(steps), {symbol: first + k}) for k in range(count)]
    return tuple(x for alike in zip(*copies, strict=True) for x in alike)


def in_sequence(blocks: Iterable[Block]) -> Block:
    """One block of several, whose declarations then hold to its end."""
    nodes, exposed = list[Node](), frozenset[str]()
    for block in blocks:
        nodes += _sharing(block, exposed)
        exposed |= _exposed(block)
    return tuple(nodes)


def replace_by_blocks(cursor: Cursor, blocks: list[Block], revisit: bool = False) -> None:
    """Replaces the node by `blocks`, whose declarations then hold to the end of its own block."""
    if exposed := frozenset[str]().union(*map(_exposed, blocks)):
        for position in range(cursor.index + 1, len(cursor.nodes)):
            cursor.replace_ahead(position, _sharing((cursor.nodes[position],), exposed)[0])
    cursor.replace(in_sequence(blocks), revisit=revisit)


def _exposed(block: Block) -> frozenset[str]:
    """The containers of a block whose memory a view after it may reach."""
    bound = {node.first.container for node in walk(block) if isinstance(node, Bind)}
    return frozenset(
        node.container.name
        for node in block
        if isinstance(node, View) or (isinstance(node, Alloc) and node.container.name in bound)
    )


def _sharing(block: Block, names: frozenset[str]) -> Block:
    def shared(node: Node) -> Block:
        if not isinstance(node, View):
            return (node,)
        aliases = node.container.aliases | names
        return (replace(node, container=replace(node.container, aliases=aliases)),)

    return splice(block, shared) if names else block
