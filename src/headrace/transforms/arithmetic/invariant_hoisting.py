"""Computes before a loop, into arrays, the costly terms that are the same in all its iterations.

loop t:                                           map i in 0:n + 1: c[i] = cos(a[i])
  map i in 0:n:                             ->    loop t:
    u[i] *= cos(a[i]) + cos(a[i + 1])               map i in 0:n: u[i] *= c[i] + c[i + 1]
"""

from collections.abc import Iterator
from dataclasses import replace

from headrace.analysis.operations import arithmetic_cost
from headrace.analysis.shifts import Form, Shifts
from headrace.expr import Apply, Expr, subexpressions, value_of
from headrace.expr.ops import LIBRARY_CALL
from headrace.ir import (
    Block,
    Branch,
    For,
    Node,
    Trait,
    effects,
    holds,
    memlets,
    renest,
    splice,
    unnest,
)
from headrace.transforms.arithmetic.tables import Table, tabulated, values_of, with_values
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal


class InvariantHoisting(Policy):
    candidates = For
    _needs = Trait.COSTLY
    _is_optional = True

    def apply(self, cursor: Cursor[For]) -> None:
        loop, context = cursor.node, cursor.context
        if not holds(loop, Trait.FOR):
            return
        if effects(loop).calls_back:
            raise Refusal("it calls code that may change any array")
        fewest = context.thresholds.fewest_hoisted_repeats
        if (value_of(loop.extent) or fewest) < fewest:
            context.advise_against("it has too few iterations")
        shifts, nests = Shifts(), list(_nests(loop.body))
        found = {nest: _invariants(nest, loop, shifts, context) for nest in nests}
        groups: dict[object, list[tuple[For, Expr, Form]]] = {}
        for nest, terms in found.items():
            ranges = tuple((x.start, x.stop) for x in unnest(nest, For)[0])
            for term, form in terms.items():
                groups.setdefault((ranges, form.number), []).append((nest, term, form))
        tables: list[Table] = []
        reads: dict[Node, dict[Expr, Expr]] = {nest: {} for nest in nests}
        for uses in groups.values():
            (nest, term, form), anchors = uses[0], [form.anchor for _, _, form in uses]
            if table := tabulated(unnest(nest, For)[0], term, form.anchor, anchors, context):
                tables.append(table)
                for nest, term, form in uses:
                    symbols = [x.symbol for x in unnest(nest, For)[0]]
                    reads[nest][term] = table.at(symbols, form.anchor)
        if not tables:
            raise Refusal("no costly term of its nests is the same in every iteration")
        fills = (node for table in tables for node in table.nodes)
        cursor.replace([*fills, replace(loop, body=_reading(loop.body, reads))])


def _nests(block: Block) -> Iterator[For]:
    for node in block:
        if isinstance(node, For):
            yield node
        elif isinstance(node, Branch):
            yield from _nests(node.then + node.otherwise)


def _invariants(nest: For, outer: For, shifts: Shifts, context: Context) -> dict[Expr, Form]:
    """The largest costly terms that depend on neither `outer` nor what it writes."""
    loops, body = unnest(nest, For)
    outside, symbols = effects(outer).symbols, [loop.symbol for loop in loops]
    if not all((x.start.symbols | x.stop.symbols) <= outside for x in loops):
        return {}
    steady = effects(outer).reads - context.dependences.with_aliases(effects(outer).writes)
    parts = subexpressions(*values_of(body))
    others = set().union(*(x.symbols for x in values_of(body))) - outside - set(symbols)
    forms, found = shifts.forms(parts, symbols, others), dict[Expr, Form]()
    reached = set(values_of(body))
    for x in reversed(parts):
        if x not in reached or not isinstance(x, Apply) or x.symbols.isdisjoint(symbols):
            continue
        is_steady = x in forms and all(load.container in steady for load in x.loads)
        if not is_steady or x.may_overflow:
            reached.update(x.operands)
        elif arithmetic_cost([x], set(symbols)) >= LIBRARY_CALL:
            # A table that is larger than any array of the nest could exhaust the memory.
            fits = any(x.symbols - outside <= y.symbols for y in memlets(nest))
            found |= {x: forms[x]} if fits or context.is_requested else {}
    return found


def _reading(block: Block, reads: dict[Node, dict[Expr, Expr]]) -> Block:
    def with_tables(node: Node) -> Block:
        loops, body = unnest(node, For)
        return renest(loops, with_values(body, reads[node])) if reads.get(node) else (node,)

    return splice(block, with_tables)
