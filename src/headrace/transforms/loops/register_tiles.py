"""Computes several neighbouring iterations at once, so that they share what they load.

    map i:                                  map tile:
      map j: b[i, j] = f(a[i - 1, j], ...)    map j:
                                        ->      let x = f(a[2 * tile - 1, j], ...)
                                                let y = f(a[2 * tile, j], ...)
                                                b[2 * tile, j] = x;  b[2 * tile + 1, j] = y

Loads come before stores, since a C compiler cannot tell that a store leaves them alone.
"""

from dataclasses import replace

from headrace.analysis import operation_cost
from headrace.expr import ZERO, Expr, Symbol, floor_divide, maximum, substitute, value_of
from headrace.ir import (
    Block,
    Let,
    Map,
    Names,
    Node,
    Schedule,
    Tasklet,
    clone,
    computed,
    effects,
    renest,
    unnest,
)
from headrace.ir.thresholds import Thresholds
from headrace.transforms.core.base import Cursor, Refusal, Transformation


def is_light(body: Block, thresholds: Thresholds) -> bool:
    is_plain = all(isinstance(x, Let) or (isinstance(x, Tasklet) and not x.wcr) for x in body)
    costliest = thresholds.costliest_register_tile
    return is_plain and operation_cost(*(x for y in body for x in computed(y))) <= costliest


def side_by_side(body: Block, symbol: Symbol, first: Expr, count: int, names: Names) -> Block:
    """`count` independent iterations of a light body, statement by statement."""
    steps: list[Node] = []
    for node in body:
        if isinstance(node, Tasklet):
            value = names.symbol(node.target.container, node.value.type)
            steps.append(Let(value, node.value, source=node.source))
            node = replace(node, value=value)
        steps.append(node)
    copies = [clone(tuple(steps), names, {symbol: first + k}) for k in range(count)]
    return tuple(x for twins in zip(*copies, strict=True) for x in twins)


class PlaneTiling(Transformation):
    """For wide stencils in three dimensions, whose other planes are not in the first cache."""

    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        (loop, *inner), body = unnest(cursor.node)
        assert isinstance(loop, Map)
        thresholds, planes = cursor.context.thresholds, cursor.context.thresholds.tiled_planes
        if (
            len(inner) != 2
            or loop.schedule is not Schedule.DEFAULT
            or not is_light(body, thresholds)
        ):
            return
        if any(loop.symbol in x.start.symbols | x.stop.symbols for x in inner):
            return
        loads = {x for node in body for y in computed(node) for x in y.loads}
        later = {substitute(x, {loop.symbol: loop.symbol + 1}) for x in loads}
        shared = [x for x in loads & later if loop.symbol in x.symbols]
        if (
            len(shared) < thresholds.fewest_shared_loads
            or (value_of(loop.extent) or planes) < planes
        ):
            return
        if not effects(loop).is_pure:
            raise Refusal("its checks would fail in another order")
        names, count = cursor.context.names, floor_divide(maximum(loop.extent, 0), planes)
        tile = names.symbol("tile")
        whole = side_by_side(body, loop.symbol, loop.start + tile * planes, planes, names)
        whole = clone(renest(inner, whole), names, {})
        tiles = replace(loop, symbol=tile, start=ZERO, stop=count, body=whole)
        cursor.replace([tiles, replace(loop, start=loop.start + count * planes)])
