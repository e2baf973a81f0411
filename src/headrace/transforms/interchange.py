"""Orders a nest of maps so that the innermost has unit stride.

    map j, i: b[i, j] = a[i, j]     ->     map i, j: b[i, j] = a[i, j]

Maps of a few iterations go further in still: they are unrolled there, and leave nests that fuse.
"""

from collections.abc import Iterable, Mapping

from headrace.analysis.strides import FAR, stride_class, stride_cost
from headrace.expr import value_of
from headrace.ir import Container, For, Map, Memlet, block_memlets, effects, renest, unnest
from headrace.transforms.base import Cursor, Refusal, Transformation

_SHORT, _MOST_COPIES = 4, 12


def is_short(loop: For, accesses: Iterable[Memlet], containers: Mapping[str, Container]) -> bool:
    """Whether it is better unrolled: it is shorter than a vector, or short and strided."""
    count = value_of(loop.extent)
    if count is None or count > _MOST_COPIES:
        return False
    known = (x for x in accesses if x.container in containers)
    return count <= _SHORT or any(
        stride_class(x, loop.symbol, containers[x.container]) >= FAR for x in known
    )


class MapInterchange(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loops, body = unnest(cursor.node)
        if len(loops) < 2:
            return
        accesses = set(block_memlets(body))
        is_innermost = not any(node.BLOCKS for node in body)
        containers = cursor.context.containers

        def place(loop: For) -> tuple[bool, int]:
            cost = stride_cost(accesses, loop.symbol, containers)
            return cost > 0, -cost

        ordered = sorted(loops, key=place)
        short, copies = list[For](), 1
        for loop in reversed(ordered if is_innermost else []):
            if (
                is_short(loop, accesses, containers)
                and copies * value_of(loop.extent) <= _MOST_COPIES
            ):
                short.insert(0, loop)
                copies *= value_of(loop.extent)
        ordered = [loop for loop in ordered if loop not in short] + short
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
