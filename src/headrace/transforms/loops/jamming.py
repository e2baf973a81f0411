"""Takes four rows at a time through a reduction whose terms share an operand.

    map i:                            map group:
      map j: s <add>= a[i, j] * x[j]    ->    map j: s0 <add>= a[4 * group, j] * x[j]
                                                     s1 <add>= a[4 * group + 1, j] * x[j] ...

The shared operand is loaded a quarter as often, and four sums hide each other's latency.
"""

from dataclasses import replace

from headrace.analysis import Dependences, operation_cost
from headrace.expr import ZERO, floor_divide, maximum, value_of
from headrace.ir import (
    Alloc,
    Block,
    For,
    Let,
    Map,
    Node,
    Schedule,
    Tasklet,
    block_memlets,
    clone,
    computed,
    effects,
    memlets,
    replace_symbols,
)
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class UnrollAndJam(Transformation):
    candidates = For

    def apply(self, cursor: Cursor) -> None:
        loop, names, thresholds = cursor.node, cursor.context.names, cursor.context.thresholds
        assert isinstance(loop, For)
        inner = [node for node in loop.body if isinstance(node, Map)]
        if isinstance(loop, Map):
            sums = [x for x in inner if effects(x).resolves_conflicts]
        else:
            sums = inner if _updates_one_row(loop, cursor.context.dependences) else []
        if not any(_shares_operand(x, loop) for x in sums):
            return
        leaves = [x for node in loop.body for x in (node.body if node in inner else [node])]
        are_long = all(_is_long(x, thresholds.shortest_jammed_loop) for x in (loop, *inner))
        if not all(map(_is_scalar_work, leaves)) or not are_long:
            raise Refusal("it is more than long rows of arithmetic")
        if any(not (x.start.symbols | x.stop.symbols) <= effects(loop).symbols for x in inner):
            raise Refusal("its rows differ in length")
        cost = operation_cost(*(x for row in inner for node in row.body for x in computed(node)))
        is_large = effects(loop).size > thresholds.largest_jammed_map
        if is_large or cost > thresholds.costliest_jammed_rows:
            raise Refusal("its arithmetic takes longer than its loads")
        height = thresholds.jammed_rows
        group, count = names.symbol("group"), floor_divide(maximum(loop.extent, 0), height)
        rows = (loop.start + group * height + k for k in range(height))
        copies = [clone(loop.body, names, {loop.symbol: row}) for row in rows]
        body = tuple(x for twins in zip(*copies, strict=True) for x in _together(twins))
        groups = replace(loop, symbol=group, start=ZERO, stop=count, body=body)
        cursor.replace([groups, replace(loop, start=loop.start + count * height)])


def _updates_one_row(loop: For, dependences: Dependences) -> bool:
    """Whether each iteration updates the same elements side by side, so jamming keeps its order."""
    if len(loop.body) != 1 or not isinstance(row := loop.body[0], Map):
        return False
    written = dependences.with_aliases(effects(row).writes)
    places = {(x.container, x.indices) for x in memlets(loop) if x.container in written}
    return (
        len(places) == len(written) == 1
        and written <= effects(row).reads
        and not effects(row).resolves_conflicts
        and all(i is not None and loop.symbol not in i.symbols for i in places.pop()[1] or [None])
    )


def _shares_operand(row: Map, loop: For) -> bool:
    known = effects(loop).symbols | {row.symbol}
    return any(
        row.symbol in x.symbols and x.symbols <= known and None not in (x.indices or ())
        for x in block_memlets(row.body)
        if effects(loop).touches(x.container)
    )


def _is_scalar_work(node: Node) -> bool:
    return isinstance(node, Tasklet | Let) or (isinstance(node, Alloc) and not node.container.shape)


def _is_long(loop: For, least: int) -> bool:
    is_scheduled = isinstance(loop, Map) and loop.schedule is not Schedule.DEFAULT
    return not is_scheduled and (value_of(loop.extent) or least) >= least


def _together(twins: tuple[Node, ...]) -> Block:
    maps = [x for x in twins if isinstance(x, Map)]
    if not maps:
        return twins
    bodies = (replace_symbols(x.body, {x.symbol: maps[0].symbol}) for x in maps)
    return (replace(maps[0], body=sum(bodies, ())),)
