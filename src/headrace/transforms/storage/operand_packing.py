"""Copies side by side the strided elements that every iteration of a loop reads again.

map i:                               map j: x[j] = p[j, 0];  y[j] = p[j, 1]
  map j:                      ->     map i:
    d[i, j] = f(p[j, 0], p[j, 1])      map j: d[i, j] = f(x[j], y[j])
"""

from dataclasses import replace

from headrace.analysis.conflicts import is_straight
from headrace.analysis.strides import UNIT, stride_class
from headrace.expr import Expr, Load, bottom_up, maximum, substitute, value_of
from headrace.ir import (
    Alloc,
    Axis,
    Block,
    Container,
    Map,
    Memlet,
    Node,
    Tasklet,
    computed,
    effects,
    memlets,
    rewrite_block,
    splice,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Transformation
from headrace.transforms.storage.invariant_reads import is_in_range


class OperandPacking(Transformation):
    candidates = Map
    _suits_streams = False

    def apply(self, cursor: Cursor) -> None:
        loop = cursor.node
        assert isinstance(loop, Map)
        if not _is_long(loop, cursor.context):
            return
        packing = _Packing(loop, cursor.context)
        body = splice(loop.body, packing.repacked)
        if packing.copies:
            cursor.replace([*packing.copies, replace(loop, body=body)])


def _is_long(loop: Map, context: Context) -> bool:
    fewest = context.thresholds.fewest_packed_uses
    return (value_of(loop.extent) or fewest) >= fewest


class _Packing:
    def __init__(self, loop: Map, context: Context) -> None:
        self.loop, self.context, self.seen = loop, context, effects(loop)
        self.copies: list[Node] = []
        self.packed: dict[tuple[Expr, Expr, Expr], Container] = {}
        self.position = context.names.symbol("k")

    def repacked(self, row: Node) -> Block:
        if not (isinstance(row, Map) and is_straight(row) and _is_long(row, self.context)):
            return (row,)
        if not (row.start.symbols | row.stop.symbols) <= self.seen.symbols:
            return (row,)
        self.context.facts.enter(row)
        loads = dict.fromkeys(x for node in walk(row.body) for y in computed(node) for x in y.loads)
        new: dict[Expr, Expr] = {x: self._copy(x, row) for x in loads if self._suits(x, row)}
        return rewrite_block((row,), bottom_up(lambda x: new.get(x, x))) if new else (row,)

    def _suits(self, load: Load, row: Map) -> bool:
        name, context = load.container, self.context
        if name not in self.seen.reads or len(load.loads) > 1:
            return False
        read = replace(Memlet.of(load, False), axes=(Axis(row.symbol, row.start, row.stop),))
        return (
            load.symbols <= self.seen.symbols | {row.symbol}
            and stride_class(read, row.symbol, context.containers[name]) > UNIT
            and is_in_range(load, context)
            and not any(context.dependences.between(memlets(self.loop), [read]))
        )

    def _copy(self, load: Load, row: Map) -> Load:
        names, source = self.context.names, row.source
        key = substitute(load, {row.symbol: self.position}), row.start, row.stop
        if key not in self.packed:
            shape, k = (maximum(row.extent, 0),), names.symbol("k")
            packed = Container(names.fresh(load.container), load.type, shape, (0,))
            self.packed[key] = self.context.containers[packed.name] = packed
            store = Tasklet(
                packed.at(k - row.start), substitute(load, {row.symbol: k}), source=source
            )
            self.copies += Alloc(packed, source=source), replace(row, symbol=k, body=(store,))
        return self.packed[key].at(row.symbol - row.start)
