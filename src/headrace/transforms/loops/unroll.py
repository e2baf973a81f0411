"""Unrolls a loop or a map, wholly or by a factor.

map k in 0:2: f(k)     ->     f(0);  f(1)

loop i in 0:n: f(i)    ->     loop i in 0:n // 2: f(2 * i);  f(2 * i + 1)
                              loop i.2 in 2 * (n // 2):n: f(i.2)
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from headrace.analysis.strides import stride_cost
from headrace.expr import ZERO, Expr, at_most, floor_divide, maximum, value_of
from headrace.ir import (
    Alloc,
    Bind,
    Block,
    For,
    Node,
    View,
    block_memlets,
    clone,
    effects,
    walk,
    with_blocks,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.core.options import require_count
from headrace.transforms.loops.interchange import is_short

_LARGEST_RESULT = 10_000  # In nodes. Beyond it, the C compiler takes minutes.


@dataclass(frozen=True)
class LoopUnroll(Transformation):
    factor: int | None = None  # None for all iterations.

    candidates = For
    inner_first = True

    def _check_options(self) -> None:
        if self.factor is not None:
            require_count("factor", self.factor, 2)

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, For)
        if self.factor is not None:
            cursor.replace(_by_factor(loop, self.factor, context))
        elif (count := value_of(loop.extent)) is not None:
            _weigh(loop, count, context)
            replace_by_blocks(cursor, iterations(loop, loop.start, count, context))
        elif context.is_requested:
            raise Refusal(f"its {loop.extent} iterations are no constant number; give a factor")


def _weigh(loop: For, count: int, context: Context) -> None:
    accesses = set(block_memlets(loop.body))
    if not is_short(loop, accesses, context):
        context.advise_against("it is better as a loop")
    cost = stride_cost(accesses, loop.symbol, context.containers)
    if not cost and any(isinstance(node, For) for node in walk(loop.body)):
        context.advise_against("its iterations would not fuse")
    if count * effects(loop).size > context.thresholds.largest_unrolled_code:
        context.advise_against("the code would be too long")


def _by_factor(loop: For, factor: int, context: Context) -> Block:
    groups = floor_divide(context.facts.simplify(maximum(loop.extent, 0)), factor)
    if groups is ZERO:
        raise Refusal(f"it has fewer than {factor} iterations")
    copies = iterations(loop, loop.start + loop.symbol * factor, factor, context)
    unrolled = replace(loop, start=ZERO, stop=groups, body=_joined(copies))
    rest = replace(loop, start=loop.start + groups * factor)
    if context.facts.proves(at_most(rest.stop, rest.start)):
        return (unrolled,)
    return unrolled, *clone((rest,), context.names, {})


def iterations(loop: For, first: Expr, count: int, context: Context) -> list[Block]:
    """Copies of the body for `count` iterations from `first` on."""
    if count * effects(loop).size > _LARGEST_RESULT:
        raise Refusal(f"{count} copies of its body would be too much code")
    return [clone(loop.body, context.names, {loop.symbol: first + k}) for k in range(count)]


def replace_by_blocks(cursor: Cursor, blocks: list[Block]) -> None:
    """Replaces the node by `blocks`, whose declarations then hold to the end of its own block."""
    if exposed := frozenset[str]().union(*map(_exposed, blocks)):
        for position in range(cursor.index + 1, len(cursor.nodes)):
            cursor.replace_ahead(position, _sharing(cursor.nodes[position], exposed))
    cursor.replace(_joined(blocks))


def _joined(blocks: Iterable[Block]) -> Block:
    nodes, exposed = list[Node](), frozenset[str]()
    for block in blocks:
        nodes += (_sharing(node, exposed) for node in block) if exposed else block
        exposed |= _exposed(block)
    return tuple(nodes)


def _exposed(block: Block) -> frozenset[str]:
    """The containers of a block whose memory a view after it may reach."""
    bound = {node.first.container for node in walk(block) if isinstance(node, Bind)}
    return frozenset(
        node.container.name
        for node in block
        if isinstance(node, View) or (isinstance(node, Alloc) and node.container.name in bound)
    )


def _sharing(node: Node, names: frozenset[str]) -> Node:
    if isinstance(node, View):
        shared = replace(node.container, aliases=node.container.aliases | names)
        return replace(node, container=shared)
    return with_blocks(node, ([_sharing(x, names) for x in block] for block in node.blocks))
