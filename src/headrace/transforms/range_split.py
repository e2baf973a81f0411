"""Splits an innermost map where a comparison with its variable changes, and so removes it.

map i in 0:n:                                map i in 0:s: b[i] = a[i - s + n]
  b[i] = a[where(i < s, i - s + n, i - s)]  ->  map i in s:n: b[i] = a[i - s]
"""

from dataclasses import replace

from headrace.expr import (
    FALSE,
    INDEX,
    TRUE,
    Expr,
    bottom_up,
    is_op,
    linear_in,
    maximum,
    minimum,
    subexpressions,
    value_of,
)
from headrace.ir import Let, Map, Node, Tasklet, clone, rewrite_block
from headrace.transforms.base import Cursor, Refusal, Transformation

_MOST_CUTS = 2


class RangeSplit(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, names = cursor.node, cursor.context.names
        assert isinstance(loop, Map)
        values = [node.value for node in loop.body if isinstance(node, Tasklet)]
        if len(values) < len(loop.body):
            return
        cuts = {x: cut for x in subexpressions(*values) if (cut := _cut(x, loop))}
        if not cuts:
            return
        if len({place for place, _ in cuts.values()}) > _MOST_CUTS:
            raise Refusal("it would fall into too many parts")
        place = next(iter(cuts.values()))[0]
        middle = names.symbol("cut")
        nodes: list[Node] = [
            Let(middle, maximum(loop.start, minimum(place, loop.stop)), source=loop.source)
        ]
        for is_first, start, stop in ((True, loop.start, middle), (False, middle, loop.stop)):
            known = {
                x: TRUE if holds_before == is_first else FALSE
                for x, (at, holds_before) in cuts.items()
                if at is place
            }
            body = rewrite_block(loop.body, bottom_up(lambda x: known.get(x, x)))  # noqa: B023
            nodes += clone((replace(loop, start=start, stop=stop, body=body),), names, {})
        cursor.replace(nodes, revisit=True)


def _cut(x: Expr, loop: Map) -> tuple[Expr, bool] | None:
    """The first iteration with the comparison's other outcome, and its outcome before that."""
    if not is_op(x, "less", "less_equal") or x.operands[0].type is not INDEX or x.loads:
        return None
    line = linear_in(x.operands[1] - x.operands[0] - int(is_op(x, "less")), loop.symbol)
    if line is None or value_of(line[0]) not in (1, -1):
        return None
    return (-line[1], False) if value_of(line[0]) == 1 else (line[1] + 1, True)
