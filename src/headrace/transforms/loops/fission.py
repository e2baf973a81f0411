"""Gives each statement of a map's body a map of its own.

    map i in 0:n:                   alloc t[n]
      alloc t[]                     map i in 0:n: t[i] = f(a[i])
      t[] = f(a[i])         ->      map i in 0:n: b[i] = g(t[i])
      b[i] = g(t[])

What several statements share gets one more dimension. A `Let` that reads no data is repeated.
"""

from collections.abc import Iterator

from headrace.analysis.conflicts import is_straight
from headrace.expr import Symbol
from headrace.ir import (
    Alloc,
    Block,
    Let,
    Loop,
    Map,
    Node,
    State,
    Tasklet,
    View,
    effects,
    replace_symbols,
)
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal, Transformation
from headrace.transforms.primitives.fission import fission
from headrace.transforms.primitives.parallel import parallelize


class MapFission(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        parts = list(_parts(loop.body))
        if len(parts) < 2:
            raise Refusal("its body is one statement")
        allocations, maps = fission(context, loop, parts)
        cursor.replace([*allocations, *maps])


def _parts(body: Block) -> Iterator[Block]:
    """Each statement, after the declarations that precede it."""
    pending: list[Node] = []
    for node in body:
        pending += [] if isinstance(node, State) else [node]
        if not isinstance(node, Alloc | View | Let | State):
            yield tuple(pending)
            pending = []


class LoopFission(Policy):
    """Parts the statements of a sequential loop in two, where both halves are then parallel."""

    candidates = Loop
    _suits_streams = False
    _is_optional = True

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        is_large = effects(loop).size > context.thresholds.largest_parted_loop
        if is_large or not is_straight(loop) or effects(loop).resolves_conflicts:
            return None
        parts = list(_parts(loop.body))
        for k in range(1, len(parts)):
            with context.attempt():
                first, second = sum(parts[:k], ()), sum(parts[k:], ())
                groups = first, _rereading(first, second, context)
                passing, halves = fission(context, loop, groups)
                if passing:  # It would take memory for every iteration.
                    raise Refusal("values pass between its halves")
                maps = (x for half in halves for x in parallelize(context, half, marks_sums=True))
                return cursor.replace(context.require_gain((loop,), tuple(maps)))
        return None


def _rereading(first: Block, second: Block, context: Context) -> Block:
    """`second`, with the values that `first` ends by storing read from there."""
    *_, store = first
    if not isinstance(store, Tasklet) or store.wcr or store.target.loads[1:]:
        return second
    if not isinstance(store.value, Symbol):
        return second
    again = context.names.symbol(store.value.name, store.value.type)
    read = Let(again, store.target, source=store.source)
    return read, *replace_symbols(second, {store.value: again})
