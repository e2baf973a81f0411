"""Makes two nested maps one, so that threads divide both; `MapExpansion` goes back.

map i in 0:n:                      map i_j in 0:n * m:
  map j in 0:m: a[i, j] = 0   ->     a[i_j // m, i_j % m] = 0
"""

from dataclasses import replace

from headrace.expr import ZERO, floor_divide, maximum, remainder
from headrace.ir import Loop, Map, replace_symbols, stem, unnest
from headrace.transforms.core.base import Cursor, Policy, Refusal, Transformation
from headrace.transforms.primitives.splitting import delinearize, divisors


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
        if not divisors(cursor.node):
            raise Refusal(f"it is not collapsed: nothing in it divides {cursor.node.symbol}")
        cursor.replace([delinearize(cursor.context, cursor.node)])


class Delinearization(Policy):
    """The same for a loop that a user has flattened, which could otherwise not be analysed."""

    candidates = Loop

    def apply(self, cursor: Cursor[Loop]) -> None:
        terms = cursor.node.stop.terms.items()
        if any(len(x) > 1 or (c > 1 and not x) for x, c in terms) and divisors(cursor.node):
            cursor.replace([delinearize(cursor.context, cursor.node)])
