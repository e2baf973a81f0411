"""Takes a block of columns at a time through scans down a matrix, and the maps around them.

    alloc t[n, m]                                  map block:
    loop i: map j: t[i, j] = t[i - 1, j] + ...  ->   alloc t[n, width]
    map i, j: s[j] <maximum>= t[i, j]                loop i: map j in this block: ...
                                                     map i, j in this block: ...

The blocks run on threads, which the scans alone could not, and the transients stay in the cache.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from headrace.expr import ZERO, Expr, Load, floor_divide, maximum, minimum, product, value_of
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    For,
    Let,
    Loop,
    Map,
    Memlet,
    Node,
    Schedule,
    Tasklet,
    block_memlets,
    declared_name,
    effects,
    replace_elements,
    replace_symbols,
    walk,
    with_blocks,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.parallel.threads import THREAD_COUNT

_FARTHEST = 64  # In nodes, before and after the scan.


class ColumnBlocking(Transformation):
    candidates = Loop

    def apply(self, cursor: Cursor) -> None:
        context, scan = cursor.context, cursor.node
        row = next(filter(_is_row, walk((scan,), lambda x: not isinstance(x, Map))), None)
        if not isinstance(row, Map) or any(isinstance(x, Map) for x in cursor.ancestors):
            return
        least = 2 * context.thresholds.narrowest_column_block
        if (value_of(row.extent) or least) < least:
            return
        run = _Run(replace(row, symbol=context.names.symbol("j")), context)
        if not run.takes(scan):
            raise Refusal("its columns depend on each other")
        start, stop = cursor.index, cursor.index + 1
        while start > max(cursor.index - _FARTHEST, 0) and run.takes(cursor.nodes[start - 1]):
            start -= 1
        while stop < min(cursor.index + _FARTHEST, len(cursor.nodes)):
            if not run.takes(cursor.nodes[stop]):
                break
            stop += 1
        nodes = tuple(cursor.nodes[start:stop])
        declared = [x.container for x in nodes if isinstance(x, Alloc)]
        private = [x for x in declared if cursor.last_use(x.name) < stop]
        new = run.in_blocks(nodes, private)
        for position in range(cursor.index + 1, stop):
            cursor.remove_ahead(position)
        cursor.replace(new, since=start)


def _is_row(node: Node) -> bool:
    return isinstance(node, Map) and not any(isinstance(x, For) for x in walk(node.body))


class _Run:
    """Neighbouring nodes in which no column of `row`'s range depends on another."""

    def __init__(self, row: Map, context: Context) -> None:
        self.row, self.context = row, context
        self.accesses: list[Memlet] = []
        self.written: set[str] = set()
        self.read_whole: set[str] = set()  # What is read outside the rows.

    def takes(self, node: Node) -> bool:
        bounds = self.row.start.symbols | self.row.stop.symbols
        if any(isinstance(x, Let | For) and x.symbol in bounds for x in walk((node,))):
            return False
        whole = set[str]()
        for x in walk((node,), lambda x: not _is_row(x)):
            if not self._suits(x):
                return False
            whole |= set() if x.BLOCKS else effects(x).reads
        dependences = self.context.dependences
        own = list(dict.fromkeys(block_memlets(_rewritten((node,), self._one_column))))
        stored = frozenset(x.container for x in own if x.is_write)
        written = self.written | dependences.with_aliases(stored)
        meetings = dependences.between(own, [*self.accesses, *own], self.row)
        if written & (whole | self.read_whole) or any(x.distance != (0, 0) for x in meetings):
            return False
        self.accesses += own
        self.written, self.read_whole = written, whole | self.read_whole
        return True

    def _suits(self, node: Node) -> bool:
        if isinstance(node, Map) and node.schedule is not Schedule.DEFAULT:
            return False
        if isinstance(node, Map) and _is_row(node):
            is_plain = all(isinstance(x, Tasklet | Let | Alloc | Branch) for x in walk(node.body))
            return is_plain and (node.start, node.stop) == (self.row.start, self.row.stop)
        if isinstance(node, Branch):
            return not node.condition.loads
        return isinstance(node, Alloc | Let | For)

    def _one_column(self, node: Node) -> Block:
        if isinstance(node, Map):
            return replace_symbols(node.body, {node.symbol: self.row.symbol})
        # A declaration would hide what passes between columns through a transient.
        return () if isinstance(node, Alloc) else (node,)

    def _column_axis(self, container: Container) -> int | None:
        """Its fastest dimension, if that is indexed by the column alone."""
        own = [x.indices for x in self.accesses if x.container == container.name]
        if len(container.shape) < 2 or self.context.dependences.is_shared(container.name):
            return None
        d = container.order[-1]
        return d if all(x and x[d] is self.row.symbol for x in own) else None

    def in_blocks(self, nodes: Block, private: list[Container]) -> Block:
        row, context, source = self.row, self.context, self.row.source
        width, block, first, last = map(context.names.symbol, ("width", "block", "first", "last"))
        axes = {x.name: d for x in private if (d := self._column_axis(x)) is not None}
        outside = [x for x in nodes if isinstance(x, Let | Alloc) and declared_name(x) not in axes]
        body = _rewritten(
            (x for x in nodes if x not in outside),
            lambda x: (replace(x, start=first, stop=last) if isinstance(x, Map) else x,),
        )
        column_bytes = ZERO
        for name, d in axes.items():
            old = context.containers[name]
            column_bytes += product(n for k, n in enumerate(old.shape) if k != d) * old.type.size
            new = context.containers[name] = replace(
                old, shape=(*old.shape[:d], width, *old.shape[d + 1 :])
            )
            body = tuple(
                replace(x, container=new) if isinstance(x, Alloc) and x.container is old else x
                for x in body
            )
            body = replace_elements(body, name, partial(_shifted, axis=d, by=first))
        fitting = floor_divide(context.settings.machine.cache_bytes, maximum(column_bytes, 1))
        share = floor_divide(row.extent + THREAD_COUNT - 1, THREAD_COUNT)
        thresholds, grain = context.thresholds, context.thresholds.column_grain
        wanted = maximum(fitting, thresholds.narrowest_column_block)
        wanted = minimum(minimum(wanted, thresholds.widest_column_block), maximum(share, 1))
        ends = (
            Let(first, row.start + block * width, source=source),
            Let(last, minimum(first + width, row.stop), source=source),
        )
        count = floor_divide(row.extent + width - 1, width)
        return (
            *outside,
            Let(width, floor_divide(wanted + grain - 1, grain) * grain, source=source),
            Map(block, ZERO, count, (*ends, *body), source=source),
        )


def _rewritten(block: Iterable[Node], new: Callable[[Node], Block]) -> Block:
    """With `new` nodes for each row, and for each node outside the rows that holds no block."""
    return tuple(
        made
        for x in block
        for made in (
            new(x)
            if _is_row(x) or not x.BLOCKS
            else (with_blocks(x, (_rewritten(b, new) for b in x.blocks)),)
        )
    )


def _shifted(load: Load, axis: int, by: Expr) -> Load:
    indices = (i - by if d == axis else i for d, i in enumerate(load.operands))
    return Load(load.container, indices, load.type)
