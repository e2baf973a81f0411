"""Computes a counter from the number of the iteration, and counts the iterations of a `while`.

i[] = 0
repeat:                              loop i in 0:n:
  if n <= i[]: leave done     ->       b[k0 + 2 * i] = a[i]
  b[k[]] = a[i[]]                    k[] = k0 + 2 * maximum(n, 0)
  i[] += 1;  k[] += 2
"""

from headrace.analysis.recurrences import Recurrences
from headrace.analysis.transfer import always_leaves
from headrace.expr import (
    INDEX,
    ONE,
    ZERO,
    Expr,
    Load,
    Symbol,
    cast,
    floor_divide,
    is_op,
    maximum,
    replacing,
    subexpressions,
    substitute,
)
from headrace.ir import Block, Let, Loop, Tasklet, Trait, While, effects, holds
from headrace.ir.edit import definitions
from headrace.transforms.core.base import Cursor, Policy, Refusal
from headrace.transforms.primitives.program_slices import in_closed_form


class CountedLoops(Policy):
    candidates = While
    inner_first = True

    def apply(self, cursor: Cursor[While]) -> None:
        old, context, facts = cursor.node, cursor.context, cursor.context.facts
        if (counter := Recurrences(old, context.dependences).counter()) is None:
            return
        variable, step, test = counter.induction.variable, counter.induction.step, counter.test
        lets, first = _first_value(cursor, variable)
        gap = replacing({cast(variable, INDEX): first})(counter.gap)
        named: dict[Expr, Symbol] = {
            x: context.names.symbol(x.container, x.type) for x in gap.loads
        }
        if any(x.loads[1:] for x in named) or any(is_op(x, "select") for x in subexpressions(gap)):
            raise Refusal("its bound is not simple")
        lets += tuple(Let(symbol, x, source=old.source) for x, symbol in named.items())
        count = floor_divide(replacing({**named})(gap), counter.fall) + 1
        symbol, start = context.names.symbol(variable.container), first if step is ONE else ZERO
        last = maximum(first, first + count) if step is ONE else first + step * maximum(count, 0)
        if not (facts.fits(start + count) and facts.fits(first + step * count, variable.type)):
            raise Refusal("its counter may overflow")
        if counter.is_exact and not facts.proves_nonnegative(count):
            raise Refusal("its counter may start beyond its bound")
        goes_on, leaves = sorted(test.blocks, key=always_leaves)
        opening, rest = old.body[: (k := old.body.index(test))], old.body[k + 1 :]
        loop = Loop(symbol, start, start + count, (*opening, *goes_on, *rest), source=old.source)
        new = in_closed_form(context, loop, variable, first + step * (symbol - start), last)
        cursor.replace([*lets, *new, *context.clone((*opening, *leaves))])


class Inductions(Policy):
    candidates = Loop

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context, facts = cursor.node, cursor.context, cursor.context.facts
        for induction in Recurrences(loop, context.dependences).inductions():
            variable, step = induction.variable, facts.simplify(induction.step)
            if not induction.is_read:
                continue
            lets, first = _first_value(cursor, variable)
            last = first + step * facts.simplify(maximum(loop.extent, 0))
            is_proved = variable.type is INDEX and not holds(loop, Trait.OVERFLOW)
            if is_proved or facts.fits(last, variable.type):
                value = first + step * (loop.symbol - loop.start)
                new = in_closed_form(context, loop, variable, value, last)
                return cursor.replace([*lets, *new], revisit=True)
        return None


def known_value(cursor: Cursor, variable: Load) -> Expr | None:
    """What a scalar holds at the cursor, if the block says so without reading data."""
    earlier = cursor.block[: cursor.index]
    last = next((x for x in reversed(earlier) if variable.container in effects(x).writes), None)
    if not isinstance(last, Tasklet) or last.wcr or last.value.loads or last.value.may_overflow:
        return None
    lets = tuple(x for x in earlier if isinstance(x, Let) and not x.value.may_overflow)
    return substitute(last.value, definitions(lets))


def _first_value(cursor: Cursor, variable: Load) -> tuple[Block, Expr]:
    if (known := known_value(cursor, variable)) is not None:
        return (), cast(known, INDEX)
    first = cursor.context.names.symbol(variable.container, variable.type)
    return (Let(first, variable, source=cursor.node.source),), cast(first, INDEX)
