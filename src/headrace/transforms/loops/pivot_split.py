"""Splits a loop around the one iteration that writes what all the others read.

    loop j in 0:n:                       loop j in 0:k: a[j] = a[j] / a[k]
      a[j] = a[j] / a[k]        ->       a[k] = a[k] / a[k]
                                         loop j in k + 1:n: a[j] = a[j] / a[k]

The two loops that remain have independent iterations.
"""

from dataclasses import replace

from headrace.analysis import Dependence
from headrace.expr import Expr, all_of, at_most, less, maximum, minimum
from headrace.ir import Branch, For, Loop, While, clone, effects, walk
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class PivotSplit(Transformation):
    candidates = Loop

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Loop)
        if not effects(loop).is_pure or any(isinstance(x, For | While) for x in walk(loop.body)):
            return
        carried = next(context.dependences.carried(loop), None)
        if carried is None or (pivot := _pivot(carried, loop)) is None:
            return
        before = replace(loop, stop=minimum(pivot, loop.stop))
        after = replace(loop, start=maximum(pivot + 1, loop.start))
        for part in (before, after):
            for dependence in context.dependences.carried(part):
                raise Refusal(f"its parts would still carry a {dependence}")
        is_inside = all_of([at_most(loop.start, pivot), less(pivot, loop.stop)])
        middle = clone(loop.body, context.names, {loop.symbol: pivot})
        at_pivot = Branch(is_inside, middle, source=loop.source)
        cursor.replace([before, at_pivot, *clone((after,), context.names, {})])


def _pivot(dependence: Dependence, loop: Loop) -> Expr | None:
    """The iteration whose write lands on a fixed element that is read."""
    written, read = dependence.first.indices or (), dependence.second.indices or ()
    for moving, fixed in zip(written, read, strict=False):
        if moving is not None and fixed is not None and loop.symbol in moving.symbols:
            pivot = fixed - (moving - loop.symbol)
            return None if loop.symbol in pivot.symbols else pivot
    return None
