"""Takes out of vector loops what C compilers leave in them once they are written in intrinsics."""

from dataclasses import replace

from headrace.expr import (
    TRUE,
    Expr,
    Symbol,
    all_of,
    is_op,
    less,
    linear_in,
    replacing,
    subexpressions,
    substitute,
    value_of,
)
from headrace.ir import (
    Branch,
    Let,
    Map,
    Schedule,
    Tasklet,
    Trait,
    computed,
    effects,
    holds,
    rewrite_block,
    stem,
    walk,
)
from headrace.transforms.core.base import Cursor, Transformation
from headrace.transforms.primitives.splitting import version


class ForwardIndices(Transformation):
    """map i from s: a[i if 0 <= i else i + n]   ->   if 0 <= s: map i from s: a[i];  else: ...

    The first needs a gather. It is what a loop over a row of a sparse matrix looks like.
    """

    candidates = Map
    inner_first = True

    def apply(self, cursor: Cursor[Map]) -> None:
        loop = cursor.node
        is_large = effects(loop).size > cursor.context.thresholds.largest_unswitched_copy
        if is_large or holds(loop, Trait.MAP):
            return
        values = (x.value for x in walk(loop.body) if isinstance(x, Let))
        choices = (x.operands for x in values if is_op(x, "select", "where"))
        tests = [test for test, index, _ in choices if _stays_true(test, index, loop)]
        if tests:
            forward = rewrite_block((loop,), replacing(dict.fromkeys(tests, TRUE)))
            at_start = all_of(substitute(x, {loop.symbol: loop.start}) for x in tests)
            cursor.replace([version(cursor.context, at_start, forward, loop)])


def _stays_true(test: Expr, index: Expr, loop: Map) -> bool:
    """Whether it says that `index` is large enough, and `index` only grows."""
    if not is_op(test, "less_equal") or value_of(test.operands[0]) is None:
        return False
    line = linear_in(index, loop.symbol) if test.operands[1] is index else None
    return line is not None and value_of(line[0]) == 1 and _is_fixed(line[1], loop)


class InvariantLoads(Transformation):
    """map i: c[i] += a[k] * b[i]   ->   if any i: let x = a[k];  map i: c[i] += x * b[i]"""

    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, names = cursor.node, cursor.context.names
        if loop.schedule is not Schedule.VECTOR or effects(loop).errors:
            return
        roots = (x for node in loop.body if isinstance(node, Let | Tasklet) for x in computed(node))
        certain = (x for x in roots if not any(is_op(y, "select") for y in subexpressions(x)))
        symbols: dict[Expr, Symbol] = {
            x: names.symbol(stem(x.container), x.type)
            for x in dict.fromkeys(load for root in certain for load in root.loads)
            if x.operands and x.container not in effects(loop).writes
            if all(_is_fixed(index, loop) for index in x.operands)
        }
        if symbols:
            lets = (Let(symbol, x, source=loop.source) for x, symbol in symbols.items())
            body = (*lets, replace(loop, body=rewrite_block(loop.body, replacing(symbols))))
            cursor.replace([Branch(less(loop.start, loop.stop), body, (), source=loop.source)])


def _is_fixed(index: Expr, loop: Map) -> bool:
    return not (index.loads or index.may_overflow) and index.symbols <= effects(loop).symbols
