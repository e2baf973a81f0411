"""Copies side by side the strided elements that every iteration of a loop reads again.

map i:                               map j: x[j] = p[j, 0];  y[j] = p[j, 1]
  map j:                      ->     map i:
    d[i, j] = f(p[j, 0], p[j, 1])      map j: d[i, j] = f(x[j], y[j])
"""

from collections.abc import Iterator
from dataclasses import replace

from headrace.analysis.conflicts import is_straight
from headrace.analysis.strides import UNIT, stride_class
from headrace.expr import Expr, Load, replacing, substitute, value_of
from headrace.ir import (
    Axis,
    Block,
    Container,
    For,
    Map,
    Memlet,
    Node,
    Trait,
    all_loads,
    effects,
    holds,
    is_steady,
    memlets,
    position,
    rewrite_block,
    rewrite_nodes,
)
from headrace.transforms.core.base import Context, Cursor, Policy
from headrace.transforms.primitives.storage import stage


class OperandPacking(Policy):
    candidates = Map
    _suits_streams = False
    _is_optional = True

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        if not (holds(loop, Trait.MAP) and _is_long(loop, context)):
            return
        copies: list[Node] = []
        packed: dict[tuple[Expr, ...], Container] = {}

        def repacked(row: Node, around: Block) -> Block:
            if not (isinstance(row, Map) and is_straight(row) and _is_long(row, context)):
                return (row,)
            new: dict[Expr, Expr] = {}
            for load, loops in _strided(row, around, loop, context):
                places = {x.symbol: position(k) for k, x in enumerate(loops)}
                key = substitute(load, {**places}), *(y for x in loops for y in (x.start, x.stop))
                if key not in packed:
                    packed[key], nodes = stage(context, load.container, loops, load)
                    copies.extend(nodes)
                new[load] = packed[key].at(*(x.symbol - x.start for x in loops))
            return rewrite_block((row,), replacing(new))

        body = rewrite_nodes(loop.body, repacked)
        if copies:
            cursor.replace([*copies, replace(loop, body=body)])


def _is_long(loop: Map, context: Context) -> bool:
    fewest = context.thresholds.fewest_packed_uses
    return (value_of(loop.extent) or fewest) >= fewest


def _strided(
    row: Map, around: Block, outer: Map, context: Context
) -> Iterator[tuple[Load, list[For]]]:
    """The row's strided reads that do not depend on `outer`, each with the loops that move it."""
    seen, nest = effects(outer), [x for x in (*around, row) if isinstance(x, For)]
    for loop in nest:
        context.facts.enter(loop)
    for load in all_loads(row.body):
        loops = [x for x in nest if x.symbol in load.symbols]
        is_closed = load.symbols <= seen.symbols | {x.symbol for x in loops}
        if load.container not in seen.reads or load.loads[1:] or not is_closed:
            continue
        axes = tuple(Axis(x.symbol, x.start, x.stop) for x in loops)
        read = replace(Memlet.of(load, False), axes=axes)
        if (
            stride_class(read, row.symbol, context.containers[load.container]) > UNIT
            and len(loops) <= len(load.operands)
            and all(is_steady(x, outer) for x in loops)
            and context.is_inside(load)
            and not any(context.dependences.between(memlets(outer), [read]))
        ):
            yield load, loops
