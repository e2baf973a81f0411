"""Takes the first or the last iterations out of a loop or a map.

loop i in 0:n: f(i)     ->     if 0 < n: f(0)
                               loop i in 1:n: f(i)
"""

from dataclasses import dataclass

from headrace.expr import less
from headrace.ir import For
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.core.options import require_count, require_flag
from headrace.transforms.primitives.splitting import peel
from headrace.transforms.primitives.unrolling import replace_by_blocks


@dataclass(frozen=True)
class LoopPeeling(Transformation):
    count: int = 1
    begin: bool = True  # False peels from the end.

    candidates = For

    def _check_options(self) -> None:
        require_count("count", self.count)
        require_flag("begin", self.begin)

    def apply(self, cursor: Cursor[For]) -> None:
        loop, context, count = cursor.node, cursor.context, self.count
        if context.facts.proves(less(loop.extent, count)):
            raise Refusal(f"it has fewer iterations than the {count} to peel")

        peeled, rest = peel(context, loop, count, self.begin)
        replace_by_blocks(cursor, [*peeled, (rest,)] if self.begin else [(rest,), *peeled])
