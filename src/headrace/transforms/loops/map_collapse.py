"""Makes two nested maps one, so that threads divide both; `MapExpansion` goes back.

map i in 0:n:                      map i_j in 0:n * m:
  map j in 0:m: a[i, j] = 0   ->     a[i_j // m, i_j % m] = 0
"""

from collections import Counter
from dataclasses import replace

from headrace.expr import (
    ZERO,
    Expr,
    bottom_up,
    floor_divide,
    is_op,
    maximum,
    product,
    remainder,
    subexpressions,
)
from headrace.ir import Map, computed, replace_symbols, rewrite_block, stem, unnest, walk
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class MapCollapse(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loops, context = unnest(cursor.node)[0], cursor.context
        if len(loops) < 2:
            raise Refusal("its body is not exactly one map")
        outer, inner = loops[:2]
        assert isinstance(outer, Map) and isinstance(inner, Map)
        if outer.schedule is not inner.schedule:
            raise Refusal("their schedules differ")
        if outer.symbol in inner.extent.symbols:
            raise Refusal(f"the extent of {inner.symbol} depends on {outer.symbol}")
        rows, columns = (context.facts.simplify(maximum(x.extent, 0)) for x in (outer, inner))
        if columns is ZERO:
            raise Refusal(f"{inner.symbol} has no iterations")
        both = context.names.symbol(f"{stem(outer.symbol.name)}_{stem(inner.symbol.name)}")
        body = replace_symbols(inner.body, {inner.symbol: inner.start + remainder(both, columns)})
        body = replace_symbols(body, {outer.symbol: outer.start + floor_divide(both, columns)})
        cursor.replace([replace(outer, symbol=both, start=ZERO, stop=rows * columns, body=body)])


class MapExpansion(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        parts = subexpressions(*(x for node in walk(loop.body) for x in computed(node)))
        divisors = [
            x.operands[1]
            for op in ("remainder", "floor_divide")
            for x in parts
            if is_op(x, op) and x.operands[0] is loop.symbol
        ]
        if not divisors:
            raise Refusal(f"it is not collapsed: nothing in it divides {loop.symbol}")
        for columns in divisors:
            rows = _quotient(loop.stop, columns)
            if (
                loop.start is ZERO
                and rows is not None
                and context.facts.proves_nonnegative(columns)
            ):
                break
        else:
            raise Refusal(f"its range is not known to be whole rows of {divisors[0]}")
        first, _, second = stem(loop.symbol.name).rpartition("_")
        row, column = (context.names.symbol(x) for x in (first or second or "i", second or "j"))
        known = {floor_divide(loop.symbol, columns): row, remainder(loop.symbol, columns): column}
        body = rewrite_block(loop.body, bottom_up(lambda x: known.get(x, x)))
        body = replace_symbols(body, {loop.symbol: row * columns + column})
        inner = replace(loop, symbol=column, stop=columns, body=body)
        cursor.replace([Map(row, ZERO, rows, (inner,), loop.schedule, source=loop.source)])


def _quotient(x: Expr, divisor: Expr) -> Expr | None:
    """`x / divisor` as polynomials, if it leaves nothing over."""

    def leading(y: Expr) -> tuple[Counter[Expr], int]:
        monomial = max(y.terms, key=lambda atoms: (len(atoms), sorted(a.text for a in atoms)))
        return Counter(monomial), y.terms[monomial]

    result = ZERO
    while x is not ZERO and divisor is not ZERO:
        (atoms, c), (divisor_atoms, d) = leading(x), leading(divisor)
        if c % d or divisor_atoms - atoms:
            return None
        term = product((atoms - divisor_atoms).elements()) * (c // d)
        result, x = result + term, x - term * divisor
    return None if result is ZERO else result
