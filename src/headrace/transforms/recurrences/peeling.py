"""Takes off a loop the iterations before its variables are known.

    loop i in 0:n:                          if 0 < n: b[0] = a[0] - p[];  p[] = a[0]
      b[i] = a[i] - p[];  p[] = a[i]   ->   loop i in 1:n: b[i] = a[i] - a[i - 1]

    loop j in 0:n:                          loop j in 0:n:
      x = select(tag == 0, ..., ...)          if tag == 1: settled = j; break
      tag = select(wins, 1, tag)       ->     ...
                                            loop j in settled:n: x = ...

The tag is the front end's record of whether a variable still has its first type.
"""

from collections.abc import Mapping
from dataclasses import replace

from headrace.analysis import operation_cost
from headrace.analysis.recurrences import Recurrences, Settling
from headrace.expr import Const, Expr, Load, equal, less, replacing, select, substitute
from headrace.ir import Block, Branch, For, Leave, Let, Loop, Region, Tasklet, Trait, effects, holds
from headrace.transforms.core.base import Context, Cursor, Policy
from headrace.transforms.primitives.parallel import may_be_parallel
from headrace.transforms.primitives.program_slices import in_closed_form
from headrace.transforms.primitives.splitting import cut, peel
from headrace.transforms.primitives.storage import scalar
from headrace.transforms.primitives.unrolling import replace_by_blocks
from headrace.transforms.recurrences.inductions import known_value


class Peeling(Policy):
    candidates = Loop
    inner_first = True

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        if holds(loop, Trait.FOR) or effects(loop).size > context.thresholds.largest_peeled_loop:
            return
        recurrences = Recurrences(loop, context.dependences)
        known, settling = _delayed(loop, recurrences, context), list(recurrences.settling())
        for x in settling:
            first = known_value(cursor, x.variable)
            if first is not None and replacing({x.variable: first})(x.new) is x.value:
                known[x.variable] = x.value
        if known:
            (head,), rest = peel(context, loop, 1)
            replace_by_blocks(cursor, [head, _given(rest, known, context)])
        elif settling:
            cursor.replace(_until_settled(loop, settling[0], context))


def _delayed(loop: Loop, recurrences: Recurrences, context: Context) -> dict[Load, Expr]:
    """The cheap values that pass to the next iteration, if nothing else keeps the loop in order."""
    cheap = context.thresholds.cost_of_storing
    found = {x.variable: x.value for x in recurrences.delayed() if operation_cost(x.value) <= cheap}
    constants: dict[Load, Expr] = {
        x: value for x, value in found.items() if isinstance(value, Const)
    }
    return found if found != constants and may_be_parallel(context, loop, found) else constants


def _given(loop: For, known: Mapping[Load, Expr], context: Context) -> Block:
    """The loop where each of some variables has the value that the iteration before gives it."""
    stores: Block = ()
    for variable, value in known.items():
        earlier, last = (substitute(value, {loop.symbol: x - 1}) for x in (loop.symbol, loop.stop))
        last = select(less(loop.start, loop.stop), last, variable)
        loop, store = in_closed_form(context, loop, variable, earlier, last)
        stores += (store,)
    return loop, *stores


def _until_settled(loop: Loop, tag: Settling, context: Context) -> Block:
    label, start = context.names.fresh("unsettled"), context.names.symbol("start")
    source = loop.source
    settled, declaration = scalar(context, "settled", loop.stop, source)
    stop = Tasklet(settled, loop.symbol, source=source), Leave(label, source=source)
    test = Branch(equal(tag.variable, tag.value), stop, source=source)
    _, rest = cut(context, loop, start)
    return (
        *declaration,
        Region(label, (replace(loop, body=(test, *loop.body)),), source=source),
        Let(start, settled, source=source),
        *context.clone(in_closed_form(context, rest, tag.variable, tag.value, tag.variable)),
    )
