"""Orders a nest of maps so that the innermost has unit stride.

    map j, i: b[i, j] = a[i, j]     ->     map i, j: b[i, j] = a[i, j]

Maps of a few iterations go further in still: they are unrolled there, and leave nests that fuse.
"""

from headrace.analysis.strides import FAR, stride_cost
from headrace.expr import value_of
from headrace.ir import For, Map, block_memlets, effects, renest, unnest
from headrace.transforms.base import Cursor, Refusal, Transformation

SHORT, SHORT_IF_STRIDED = 4, 12


class MapInterchange(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loops, body = unnest(cursor.node)
        if len(loops) < 2:
            return
        accesses = set(block_memlets(body))
        is_innermost = not any(node.BLOCKS for node in body)

        def place(loop: For) -> tuple[bool, bool, int]:
            cost, extent = (
                stride_cost(accesses, loop.symbol, cursor.context.containers),
                value_of(loop.extent),
            )
            is_short = extent is not None and extent <= (SHORT_IF_STRIDED if cost >= FAR else SHORT)
            return is_short and is_innermost, cost > 0, -cost

        ordered = sorted(loops, key=place)
        if ordered == loops:
            return
        if not is_innermost and any(isinstance(node, For) for node in body):
            return  # The loops inside decide the stride.
        if effects(cursor.node).errors:
            raise Refusal("another iteration could fail first")
        for depth, loop in enumerate(ordered):
            inner = {other.symbol for other in ordered[depth:]}
            if not inner.isdisjoint(loop.start.symbols | loop.stop.symbols):
                raise Refusal(f"the range of {loop.symbol} depends on a map around it")
        cursor.replace(renest(ordered, body))
