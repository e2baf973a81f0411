"""Tests a block of iterations ahead, so that the block itself runs with no check.

map i:                        map block:
  check 0.0 <= a[i]    ->       map i in this block: failed[] <or>= a[i] < 0.0
  b[i] = sqrt(a[i])             if failed[]: the block as it was;  else: b[i] = sqrt(a[i])
"""

from headrace.analysis.early import early_terms
from headrace.analysis.reals import is_of_floats
from headrace.ir import Branch, Check, Map, Trait, effects, holds, holds_only, walk
from headrace.transforms.checks.failure_flags import FailureFlag, without_checks
from headrace.transforms.core.base import Cursor, Policy, Refusal
from headrace.transforms.primitives.parallel import serialize
from headrace.transforms.primitives.splitting import split
from headrace.transforms.recurrences.staging import stage_terms


class BlockedChecks(Policy):
    candidates = Map
    _needs = Trait.CHECK

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context, size = cursor.node, cursor.context, cursor.context.thresholds.checked_block
        if holds(loop, Trait.FOR):
            return
        if not all(is_of_floats(x.condition) for x in walk(loop.body) if isinstance(x, Check)):
            raise Refusal("its checks of integers run in their place")
        if not holds_only(loop, Trait.BRANCH | Trait.CHECK) or holds(loop, Trait.OVERFLOW):
            raise Refusal("it would not run in vectors without its checks either")
        tested = max(k for k, x in enumerate(loop.body) if effects(x).errors) + 1
        strips = split(context, loop, size)
        terms = early_terms(loop, context.dependences)[:tested]
        ahead, strip = stage_terms(context, strips.inner, terms, size)
        flag = FailureFlag(strip, context)
        if (test := flag.test()) is None:
            raise Refusal("its checks need what it writes")
        as_written = context.clone((serialize(strip, is_cold=True),))
        choice = Branch(flag.is_set, as_written, without_checks(strip), source=loop.source)
        context.declare(test)
        cursor.replace([strips.around(*ahead, *flag.declaration, *test, choice)])
