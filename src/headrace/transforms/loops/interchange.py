"""Orders a nest of maps as asked, or else so that the innermost has unit stride.

    map j, i: b[i, j] = a[i, j]     ->     map i, j: b[i, j] = a[i, j]

Maps of a few iterations go further in still: they are unrolled there, and leave nests that fuse.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from headrace.analysis.conflicts import is_straight, orders_a_sum
from headrace.analysis.strides import FAR, stride_class, stride_cost
from headrace.expr import value_of
from headrace.ir import (
    Block,
    For,
    Loop,
    Map,
    Memlet,
    block_memlets,
    declared_name,
    effects,
    renest,
    unnest,
)
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal
from headrace.transforms.primitives.ordering import reorder
from headrace.transforms.primitives.parallel import parallelize


def is_short(loop: For, accesses: Iterable[Memlet], context: Context) -> bool:
    """Whether it is better unrolled: it is shorter than a vector, or short and strided."""
    count, containers = value_of(loop.extent), context.containers
    if count is None or count > context.thresholds.short_strided_loop:
        return False
    known = (x for x in accesses if x.container in containers)
    return count <= context.thresholds.short_loop or any(
        stride_class(x, loop.symbol, containers[x.container]) >= FAR for x in known
    )


@dataclass(frozen=True)
class MapInterchange(Policy):
    """`order` names maps of one nest, outermost first. They trade places, and the others stay."""

    order: tuple[str, ...] | None = None

    candidates = Map

    def _check_options(self) -> None:
        order = self.order
        are_names = isinstance(order, tuple) and all(isinstance(x, str) for x in order)
        if order is not None and not (are_names and len(set(order)) == len(order) > 1):
            raise ValueError(f"order must be a tuple of two or more different names, not {order!r}")

    def apply(self, cursor: Cursor) -> None:
        loops, body = unnest(cursor.node)
        if self.order is not None:
            around = {declared_name(node) for node in cursor.ancestors if isinstance(node, Map)}
            if loops[0].symbol.name not in self.order or not around.isdisjoint(self.order):
                return
            ordered = _by_name(loops, self.order)
        elif len(loops) > 1:
            ordered = _by_stride(loops, body, cursor.context)
            summing = [x for x in loops if orders_a_sum(x, loops[0])]
            in_turn = iter(summing)
            ordered = [next(in_turn) if x in summing else x for x in ordered]
        else:
            return
        if ordered != loops:
            cursor.replace([reorder(cursor.context, loops, body, ordered)])
        elif self.order is not None:
            raise Refusal("the maps are in that order already")
        elif cursor.context.is_requested:
            raise Refusal("no other order has better strides; name one with `order`")


def _by_name(loops: list[For], order: tuple[str, ...]) -> list[For]:
    known = {loop.symbol.name: loop for loop in loops}
    for name in order:
        if name not in known:
            raise Refusal(f"{name} is not in the perfect nest of the maps {', '.join(known)}")
    named = iter(order)
    return [known[next(named) if name in order else name] for name in known]


def _by_stride(loops: list[For], body: Block, context: Context) -> list[For]:
    if any(isinstance(node, For) for node in body):
        return loops  # The loops inside decide the stride.
    accesses = set(block_memlets(body))

    def place(loop: For) -> tuple[bool, int]:
        cost = stride_cost(accesses, loop.symbol, context.containers)
        return cost > 0, -cost

    ordered = sorted(loops, key=place)
    short, copies, most = list[For](), 1, context.thresholds.short_strided_loop
    for loop in reversed([] if any(node.BLOCKS for node in body) else ordered):
        if is_short(loop, accesses, context) and copies * value_of(loop.extent) <= most:
            short.insert(0, loop)
            copies *= value_of(loop.extent)
    return [loop for loop in ordered if loop not in short] + short


class LoopInterchange(Policy):
    """Does the same for loops that carry dependences, where their distance vectors allow it."""

    candidates = Loop
    _suits_streams = False
    _is_optional = True

    def apply(self, cursor: Cursor) -> None:
        context, (loops, body) = cursor.context, unnest(cursor.node, For)
        if not isinstance(loops[-1], Loop) or not is_straight(loops[-1]):
            return
        ordered = _by_stride(loops, body, context)
        if ordered[-1] is loops[-1] or effects(cursor.node).resolves_conflicts:
            return
        nest: Block = (reorder(context, loops, body, ordered),)
        with context.attempt():  # The loop that carried the dependences may now be outside.
            innermost = replace(ordered[-1], body=body)
            nest = renest(ordered[:-1], parallelize(context, innermost, marks_sums=True))
        cursor.replace(context.require_gain((cursor.node,), nest))
