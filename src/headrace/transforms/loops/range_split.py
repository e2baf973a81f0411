"""Splits an innermost map where a comparison with its variable changes, and so removes it.

map i in 0:n:                                map i in 0:s: b[i] = a[i - s + n]
  b[i] = a[where(i < s, i - s + n, i - s)]  ->  map i in s:n: b[i] = a[i - s]
"""

import functools
from dataclasses import replace

from headrace.analysis import Facts
from headrace.expr import (
    FALSE,
    INDEX,
    TRUE,
    Expr,
    at_most,
    bottom_up,
    is_op,
    less,
    linear_in,
    maximum,
    minimum,
    subexpressions,
    value_of,
    where,
)
from headrace.ir import For, Let, Map, Node, Tasklet, clone, computed, effects, rewrite_block
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class RangeSplit(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, names = cursor.node, cursor.context.names
        assert isinstance(loop, Map)
        if not all(isinstance(node, Tasklet | Let) for node in loop.body):
            return
        facts = cursor.context.facts
        facts.enter(loop)
        unwrap = bottom_up(functools.partial(_unwrapped, loop=loop, facts=facts))
        loop = replace(loop, body=rewrite_block(loop.body, unwrap))
        values = [x for node in loop.body for x in computed(node)]
        cuts = {x: cut for x in subexpressions(*values) if (cut := _cut(x, loop))}
        if not cuts:
            return
        if len({place for place, _ in cuts.values()}) > cursor.context.thresholds.most_range_cuts:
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


def _unwrapped(x: Expr, loop: For, facts: Facts) -> Expr:
    """`(i + k) % n` as a comparison, if it wraps at most once."""
    if x.type is not INDEX or not is_op(x, "remainder"):
        return x
    position, n = x.operands
    if loop.symbol in n.symbols or not _cut(less(position, n), loop):
        return x
    if facts.proves_nonnegative(position) and facts.proves_nonnegative(2 * n - 1 - position):
        return where(less(position, n), position, position - n)
    if facts.proves_nonnegative(position + n) and facts.proves_nonnegative(n - 1 - position):
        return where(at_most(0, position), position, position + n)
    return x


def _cut(x: Expr, loop: For) -> tuple[Expr, bool] | None:
    """The first iteration with the comparison's other outcome, and its outcome before that."""
    if not is_op(x, "less", "less_equal") or x.operands[0].type is not INDEX or x.loads:
        return None
    line = linear_in(x.operands[1] - x.operands[0] - int(is_op(x, "less")), loop.symbol)
    if line is None or value_of(line[0]) not in (1, -1):
        return None
    if not line[1].symbols <= effects(loop).symbols or line[1].may_overflow:
        return None
    return (-line[1], False) if value_of(line[0]) == 1 else (line[1] + 1, True)
