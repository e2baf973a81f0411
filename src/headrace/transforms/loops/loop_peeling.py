"""Takes the first or the last iterations out of a loop or a map.

loop i in 0:n: f(i)     ->     if 0 < n: f(0)
                               loop i in 1:n: f(i)
"""

from dataclasses import dataclass, replace

from headrace.expr import less
from headrace.ir import Block, Branch, For
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.core.options import require_count, require_flag
from headrace.transforms.loops.unroll import iterations, replace_by_blocks


@dataclass(frozen=True)
class LoopPeeling(Transformation):
    count: int = 1
    begin: bool = True  # False peels from the end.

    candidates = For

    def _check_options(self) -> None:
        require_count("count", self.count)
        require_flag("begin", self.begin)

    def apply(self, cursor: Cursor) -> None:
        loop, context, count = cursor.node, cursor.context, self.count
        assert isinstance(loop, For)
        if context.facts.proves(less(loop.extent, count)):
            raise Refusal(f"it has fewer iterations than the {count} to peel")

        def guarded(copy: Block, from_edge: int) -> Block:
            exists = less(from_edge, loop.extent)
            is_certain = context.facts.proves(exists)
            return copy if is_certain else (Branch(exists, copy, source=loop.source),)

        if self.begin:
            peeled = map(guarded, iterations(loop, loop.start, count, context), range(count))
            replace_by_blocks(cursor, [*peeled, (replace(loop, start=loop.start + count),)])
        else:
            copies = iterations(loop, loop.stop - count, count, context)
            peeled = map(guarded, copies, reversed(range(count)))
            replace_by_blocks(cursor, [(replace(loop, stop=loop.stop - count),), *peeled])
