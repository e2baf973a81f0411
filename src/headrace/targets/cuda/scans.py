"""Divides a loop that keeps a running sum into pieces for threads.

    loop i:                           map piece: sums[piece] = the sum of its w[i]
      let old = s[]                   (the sums before each piece, in two levels)
      b[i] = old                ->    map piece: own[] = s[] + those
      s[] = old + w[i]                  loop i in this piece: the same, with own[]

That covers `cumsum`, and the lists of positions that masks make. Terms so large that a sum
could overflow stay in their order.
"""

from dataclasses import replace

from headrace.expr import (
    BOOL,
    OPS,
    ZERO,
    Const,
    Expr,
    Load,
    Symbol,
    any_of,
    apply,
    equal,
    floor_divide,
    index,
    is_op,
    maximum,
    minimum,
    substitute,
    value_of,
)
from headrace.ir import (
    Alloc,
    Axis,
    Block,
    Branch,
    Container,
    Let,
    Loop,
    Map,
    Node,
    Tasklet,
    clone,
    effects,
    replace_elements,
)
from headrace.library.ranges import RangeTest
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation


class ParallelScan(Transformation):
    candidates = Loop
    inner_first = True  # The loop that it keeps is no candidate again.

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Loop)
        if any(isinstance(x, Map) for x in cursor.ancestors) or value_of(loop.extent) is not None:
            return
        if not all(isinstance(x, Let) or (isinstance(x, Tasklet) and not x.wcr) for x in loop.body):
            return
        *rest, update = loop.body
        if not isinstance(update, Tasklet) or update.target.operands:
            return
        total, known = update.target, dict[Symbol, Expr]()
        for let in (x for x in rest if isinstance(x, Let)):
            known[let.symbol] = substitute(let.value, known)
        term = _term(substitute(update.value, known), total)
        written = context.dependences.with_aliases(effects(loop).writes)
        if term is None or any(x.container in written for x in term.loads) or term.may_overflow:
            raise Refusal("it keeps no running sum")
        if total.type.is_inexact and (context.settings.strict or total.type.real.size < 8):
            raise Refusal("in another order, more than the last bits of its sum could change")
        body = [_stored_once(x, known, term, total, loop) for x in rest]
        listing = [x for x, new in zip(rest, body, strict=True) if new is not x]
        others = replace(loop, body=tuple(x for x in rest if x not in listing))
        dependences = context.dependences
        if (
            total.container in effects(others).writes
            or any(dependences.carried(others))
            or any(not written.isdisjoint(effects(x).reads) for x in listing)
            or any(dependences.may_conflict(x, y) for x in listing for y in rest if y is not x)
        ):
            raise Refusal("its iterations share more than a sum")
        pieces = _in_pieces(replace(loop, body=(*body, update)), total, term, context)
        if total.type.is_inexact:
            test = RangeTest(context.names, loop.source)
            terms = test.of(term, [Axis(loop.symbol, loop.start, loop.stop)])
            test.require([terms], [loop.extent], may_underflow=True)
            testing, in_range = test.result()
            pieces = (*testing, Branch(in_range, pieces, (loop,), source=loop.source))
        cursor.replace(pieces)


def _term(value: Expr, total: Load) -> Expr | None:
    if total.type.name == "index":
        return value - total
    if not is_op(value, "add") or total not in value.operands or total.type is BOOL:
        return None
    return value.operands[value.operands[0] is total]


def _stored_once(
    store: Node, known: dict[Symbol, Expr], term: Expr, total: Load, loop: Loop
) -> Node:
    """A list's next place is written by every iteration, and only the last of them counts."""
    counts_truths = is_op(term, "cast") and term.operands[0].type is BOOL
    if not (counts_truths and isinstance(store, Tasklet)):
        return store
    if substitute(store.target, known).operands != (total,):
        return store
    return Branch(any_of([term.operands[0], equal(loop.symbol + 1, loop.stop)]), (store,))


def _in_pieces(loop: Loop, total: Load, term: Expr, context: Context) -> Block:
    names, source, type = context.names, loop.source, total.type
    group, piece, length = map(names.symbol, ("group", "piece", "length"))
    size = context.thresholds.scan_group
    count, add = index(size), OPS["add"]
    before = Container(names.fresh("before"), type, (count, count), (0, 1))
    sums = Container(names.fresh("sums"), type, (count,), (0,))
    start, own = (Container(names.fresh(total.container), type) for _ in range(2))
    first = loop.start + (group * size + piece) * length
    part = replace(loop, start=first, stop=minimum(first + length, loop.stop))
    other, old = names.symbol("k"), names.symbol("old", type)

    def store(target: Load, value: Expr) -> Tasklet:
        return Tasklet(target, value, source=source)

    def adding(value: Expr) -> Tasklet:
        return store(own.at(), apply(add, own.at(), value))

    def over(symbols: list[Symbol], initial: Expr, *body: Node) -> Node:
        nest: Block = (Alloc(own), store(own.at(), initial), *body)
        for symbol in reversed(symbols):
            nest = (Map(symbol, ZERO, count, nest, source=source),)
        return clone(nest, names, {})[0]

    nothing = complex(-0.0, -0.0) if type.kind == "c" else -0.0  # It keeps the sign of any zero.
    zero, mine = Const(nothing if type.is_inexact else 0, type), before.at(group, piece)
    (rerun,) = replace_elements((part,), total.container, lambda _: own.at())
    is_last = equal(group * size + piece, size**2 - 1)
    return (
        Let(length, floor_divide(maximum(loop.extent, 0) + size**2 - 1, size**2), source=source),
        *(Alloc(x, source=source) for x in (before, sums, start)),
        store(start.at(), total),
        over([group, piece], zero, replace(part, body=(adding(term),)), store(mine, own.at())),
        over(
            [group],
            zero,
            Loop(piece, ZERO, count, (Let(old, mine), store(mine, own.at()), adding(old))),
            store(sums.at(group), own.at()),
        ),
        over(
            [group, piece],
            start.at(),
            Loop(other, ZERO, group, (adding(sums.at(other)),)),
            adding(mine),
            rerun,
            Branch(is_last, (store(total, own.at()),)),
        ),
    )
