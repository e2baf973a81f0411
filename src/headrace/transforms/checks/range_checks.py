"""Tests before a nest the indices that it would check in every iteration.

loop i in 0:n:                          if n <= m: loop i in 0:n: b[i] = a[i]
  check in_range(i, m)           ->     else: the loop as it was
  b[i] = a[i]
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from headrace.analysis import Facts
from headrace.analysis.footprints import index_range
from headrace.analysis.reals import is_of_floats
from headrace.analysis.recurrences import Recurrences
from headrace.expr import (
    FALSE,
    INDEX,
    TRUE,
    Expr,
    all_of,
    at_most,
    bottom_up,
    is_op,
    less,
    maximum,
    minimum,
    replacing,
    subexpressions,
    substitution,
)
from headrace.ir import Axis, Check, For, Let, Node, Trait, effects, holds, rewrite_block, walk
from headrace.ir.edit import definitions
from headrace.transforms.core.base import Context, Cursor, Policy
from headrace.transforms.primitives.parallel import serialize
from headrace.transforms.primitives.splitting import version
from headrace.transforms.recurrences.inductions import known_value

_MODEST = 2**31


class RangeChecks(Policy):
    candidates = For
    _needs = Trait.CHECK

    def apply(self, cursor: Cursor[For]) -> None:
        loop, context = cursor.node, cursor.context
        seen = effects(loop)
        if seen.size > context.thresholds.largest_versioned_nest or context.machine.is_spatial:
            return
        if seen.exits and holds(loop, Trait.FOR):  # Its ranges may be far from what it reaches.
            return
        ranges = _Ranges(loop, context)
        special: Node = ranges.without_checks(loop, tuple(_chosen_indices(cursor)))
        if not ranges.has_freed_a_loop:
            return
        condition = context.facts.simplify(all_of(ranges.conditions))
        if condition is not TRUE:
            special = version(context, condition, (special,), serialize(loop, is_cold=True))
        cursor.replace([special])


def _chosen_indices(cursor: Cursor[For]) -> Iterator[Axis]:
    """The ranges of those that the loop carries, such as the position of the best so far."""
    loop = cursor.node
    for variable, values in Recurrences(loop, cursor.context.dependences).choices():
        own = [Axis(loop.symbol, loop.start, loop.stop)]
        ends = [known_value(cursor, variable), *(y for x in values for y in index_range(x, own))]
        known = [x for x in ends if x is not None]
        for x in loop.body if known == ends else ():
            if variable.container in effects(x).writes:
                break
            if isinstance(x, Let) and x.value is variable:
                yield Axis(x.symbol, reduce(minimum, known), reduce(maximum, known) + 1)


class _Ranges:
    def __init__(self, nest: For, context: Context) -> None:
        self.outside, self.facts = effects(nest).symbols, context.facts
        self.known = substitution(definitions(nest.body))
        self.conditions: dict[Expr, None] = {}
        self.has_freed_a_loop = False

    def without_checks(self, loop: For, axes: tuple[Axis, ...]) -> For:
        """Only of those that every iteration makes, since the others may well fail at the ends."""
        axes += (Axis(loop.symbol, self.known(loop.start), self.known(loop.stop)),)
        body: list[Node] = []
        unwrapped: dict[Expr, Expr] = {}
        for node in loop.body:
            if isinstance(node, For):
                body.append(self.without_checks(node, axes))
            elif not (isinstance(node, Check) and self._assume(node.condition, axes, unwrapped)):
                body.append(node)

        def plain(x: Expr) -> Expr:
            return x.operands[1] if _is_wrap(x) and self.known(x) in unwrapped else x

        new = replace(loop, body=rewrite_block(body, bottom_up(plain)) if unwrapped else (*body,))
        left = (x for x in walk(new.body) if isinstance(x, Check))
        if len(body) < len(loop.body) and not holds(loop, Trait.FOR):
            self.has_freed_a_loop |= all(is_of_floats(x.condition) for x in left)
        return new

    def _assume(self, condition: Expr, axes: Sequence[Axis], unwrapped: dict[Expr, Expr]) -> bool:
        """Adds conditions under which it always holds, and no index in it is negative."""
        condition = self.known(condition)
        wraps = {x: x.operands[1] for x in subexpressions(condition) if _is_wrap(x)}
        gaps = None if condition.loads else Facts.gaps(replacing(wraps)(condition))
        lows = [index_range(gap, axes)[0] for gap in (*(gaps or ()), *wraps.values())]
        needed = [self._nonnegative(x) for x in lows if x is not None and x.symbols <= self.outside]
        if gaps is None or len(needed) < len(lows) or FALSE in needed:
            return False
        self.conditions |= dict.fromkeys(needed)
        unwrapped |= wraps
        return True

    def _nonnegative(self, x: Expr) -> Expr:
        """A condition under which it is, and is computed without overflow."""
        atoms = dict.fromkeys(atom for monomial in x.terms for atom in monomial)
        wide = [y for y in atoms if max(map(abs, self.facts.interval(y))) > _MODEST]
        is_linear = all(len(m) == 1 and abs(c) <= 2**16 for m, c in x.terms.items() if m and wide)
        if x.may_overflow or not (is_linear if wide else self.facts.fits(x)):
            return FALSE
        limits = (all_of([less(-_MODEST, y), less(y, _MODEST)]) for y in wide)
        return self.facts.simplify(all_of([*limits, at_most(0, x)]))


def _is_wrap(x: Expr) -> bool:
    """Whether it is an index that counts from the end if it is negative."""
    return is_op(x, "where") and x.type is INDEX and x.operands[0] is at_most(0, x.operands[1])
