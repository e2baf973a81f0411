"""Reads a nest of maps as a stage of a pipeline: formulas over a box, with affine memlets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from headrace.expr import (
    TRUE,
    Const,
    Expr,
    Load,
    Op,
    Symbol,
    all_of,
    identity,
    linear_in,
    negate,
    neutral,
    resolved,
    select,
    value_of,
    with_operands,
)
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    For,
    Let,
    Map,
    Memlet,
    Node,
    State,
    Tasklet,
    block_effects,
    effects,
    rectangle,
    stem,
)
from headrace.transforms.core.base import Context, Refusal


class Update(NamedTuple):
    target: Load
    op: Op
    term: Expr

    @property
    def identity(self) -> Expr:
        return neutral(self.op, self.target.type)


@dataclass(frozen=True, eq=False)
class Stage:
    """At each point of `loops` it makes `stores`, and adds a term to each of `updates`.

    Then `finish` runs for each point of the `kept` loops, with each update's total in `totals`.
    """

    node: Map
    loops: tuple[For, ...]  # In the order of the stream: kept ones first, but for the innermost.
    stores: dict[Load, Expr]
    updates: tuple[Update, ...] = ()
    kept: frozenset[Symbol] = frozenset()
    totals: tuple[Symbol, ...] = ()
    finish: Block = ()

    @property
    def values(self) -> list[Expr]:
        return [*self.stores.values(), *(x.term for x in self.updates)]

    @property
    def keeps_columns(self) -> bool:
        return self.loops[-1].symbol in self.kept


def stage_of(node: Map, context: Context) -> Stage:
    loops: list[For] = []
    before: Block = ()
    formulas, nest = _Formulas(context), node
    while True:
        more, body = rectangle(nest)
        loops += _invariant(more, node, formulas)
        places = [k for k, x in enumerate(body) if isinstance(x, For)]
        if not places:
            return _staged(node, loops, formulas.run(body), None)
        inner, after = body[places[0]], body[places[0] + 1 :]
        if len(places) > 1 or not isinstance(inner, Map):
            raise Refusal("it has several inner loops" if places[1:] else "it has a recurrence")
        formulas.run(body[: places[0]])
        before, nest = before + body[: places[0]], inner
        if after or formulas.stores or formulas.updates or formulas.own & effects(inner).writes:
            return _around_sum(node, loops, (before, inner, after), formulas)


def _around_sum(
    node: Map, outer: list[For], parts: tuple[Block, Map, Block], start: "_Formulas"
) -> Stage:
    """What comes before and after the inner nest waits for its totals."""
    (before, nest, after), aliases = parts, start.context.dependences.with_aliases
    loops, body = rectangle(nest)
    formulas = _Formulas(start.context)
    changed = {*effects(nest).writes, *(x.container for x in start.stores)}
    formulas.known = {
        x: y for x, y in start.known.items() if not (isinstance(x, Load) and x.container in changed)
    }
    loops = _invariant(loops, node, formulas)
    formulas.run(body)
    values = [*formulas.stores.values(), *(x.term for x in formulas.updates)]
    read = {x.container for value in values for x in value.loads}
    early, around = block_effects(before), block_effects(before + after)
    stored = aliases(frozenset(x.container for x in formulas.stores))
    if read & (aliases(early.writes) | start.own) or stored & (
        around.reads | around.writes | start.own
    ):
        raise Refusal("its inner loop shares an array with the statements around it")
    inner = {x.symbol for x in loops}
    if not formulas.updates or any(x.target.symbols & inner for x in formulas.updates):
        raise Refusal("it has statements beside its inner loop")
    stage = _staged(node, outer + loops, formulas, frozenset(x.symbol for x in outer))
    return replace(stage, finish=before + stage.finish + after)


def _invariant(loops: Sequence[For], node: Map, formulas: "_Formulas") -> list[For]:
    loops = [replace(x, start=formulas.value(x.start), stop=formulas.value(x.stop)) for x in loops]
    for end in (end for x in loops for end in (x.start, x.stop)):
        if end.loads or not end.symbols <= effects(node).symbols:
            raise Refusal("its ranges do not form a box")
    return loops


def _staged(
    node: Map, loops: list[For], formulas: "_Formulas", kept: frozenset[Symbol] | None
) -> Stage:
    context, symbols = formulas.context, frozenset(x.symbol for x in loops)
    stores, updates = dict(formulas.stores), list[Update]()
    values = [*stores.values(), *(x.term for x in formulas.updates)]
    used = {*stores, *(x for value in values for x in value.loads)}
    for element in sorted(used, key=repr):
        _require_affine(element, symbols)
    for update in formulas.updates:
        target, name = update.target, stem(update.target.container)
        sharers = context.dependences.with_aliases(frozenset([target.container]))
        if any(x.container in sharers for x in used):
            raise Refusal(f"{name} is used while it is being updated")
        if not symbols <= target.symbols:
            updates.append(update)
            continue
        _require_affine(target, symbols)
        if any(x.target is not target and x.target.container in sharers for x in formulas.updates):
            raise Refusal(f"its iterations meet in {name}")
        stores[target] = resolved(update.op, stores.get(target, target), update.term)
    for target in stores:
        if len(dict(leading_axes(target, symbols))) < len(symbols):
            raise Refusal(f"its iterations may meet in {stem(target.container)}")
    if not updates:
        return Stage(node, tuple(loops), stores)
    ways = {x.target.symbols & symbols for x in updates} if kept is None else {kept}
    if len(ways) > 1:
        raise Refusal("it reduces along different axes")
    if context.settings.strict and any(x.target.type.is_inexact for x in updates):
        raise Refusal("partial sums would round differently")
    (kept,) = ways
    order = [*sorted(loops[:-1], key=lambda x: x.symbol not in kept), loops[-1]]
    totals = tuple(context.names.symbol("total", x.target.type) for x in updates)
    finish = tuple(Tasklet(x.target, y, x.op) for x, y in zip(updates, totals, strict=True))
    return Stage(node, tuple(order), stores, tuple(updates), kept, totals, finish)


def _require_affine(element: Load, symbols: frozenset[Symbol]) -> None:
    name = stem(element.container)
    for i in element.operands:
        if i.loads:
            raise Refusal(f"an index of {name} is read from data")
        lines = (linear_in(i, x) for x in i.symbols & symbols)
        if any(line is None or line[0].symbols & symbols for line in lines):
            raise Refusal(f"an index of {name} is not affine")


def leading_axes(
    element: Load, symbols: frozenset[Symbol]
) -> Iterator[tuple[Symbol, tuple[int, int]]]:
    """Each symbol that alone moves an index at a constant stride, with the index and the stride."""
    for d, i in enumerate(element.operands):
        if len(moving := list(i.symbols & symbols)) == 1:
            line = linear_in(i, moving[0])
            if line and (stride := value_of(line[0])):
                yield moving[0], (d, stride)


class _Formulas:
    """Runs straight code on expressions, so that only what leaves an iteration remains."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.known: dict[Expr, Expr] = {}  # Symbols and elements, in what held at the start.
        self.own: set[str] = set()
        self.updates: list[Update] = []
        self._written: dict[Load, None] = {}

    @property
    def stores(self) -> dict[Load, Expr]:
        return {x: self.known[x] for x in self._written}

    def value(self, x: Expr) -> Expr:
        @cache
        def visit(x: Expr) -> Expr:
            new = with_operands(x, tuple(map(visit, x.operands)))
            if isinstance(x, Load):
                assert isinstance(new, Load)
                return self._read(new)
            return self.known.get(x, x) if isinstance(x, Symbol) else new

        return visit(x)

    def _read(self, element: Load) -> Expr:
        self._require_distinct(element)
        return self._current(element, self.known)

    def _current(self, element: Load, known: dict[Expr, Expr]) -> Expr:
        return known.get(
            element, Const(0, element.type) if element.container in self.own else element
        )

    def _require_distinct(self, element: Load) -> None:
        name = stem(element.container)
        if element.container in self.own and not all(
            isinstance(x, Const) for x in element.operands
        ):
            raise Refusal(f"it indexes the temporary {name}")
        others = [Memlet.of(x, True) for x in self._written if x is not element]
        if any(self.context.dependences.between(others, [Memlet.of(element, False)])):
            raise Refusal(f"it may reach one element of {name} in two ways")

    def run(self, block: Block, condition: Expr = TRUE) -> "_Formulas":
        for node in block:
            self._run(node, condition)
        return self

    def _run(self, node: Node, condition: Expr) -> None:
        match node:
            case Alloc():
                self.own.add(node.container.name)
            case Let():
                self.known[node.symbol] = self.value(node.value)
            case Tasklet():
                self._assign(node, condition)
            case Branch():
                test, start = self.value(node.condition), dict(self.known)
                yes = self.run(node.then, all_of([condition, test])).known
                self.known = start
                no = self.run(node.otherwise, all_of([condition, negate(test)])).known
                for x in (x for x in yes | no if isinstance(x, Load)):
                    no[x] = select(test, self._current(x, yes), self._current(x, no))
            case _ if not isinstance(node, State):
                raise Refusal("it has an inner loop that is no part of a box")

    def _assign(self, node: Tasklet, condition: Expr) -> None:
        old, value = node.target, self.value(node.value)
        target = Load(old.container, map(self.value, old.operands), old.type)
        is_own = target.container in self.own
        if node.wcr and not is_own and target not in self.known:
            if not isinstance(node.wcr, Op) or identity(node.wcr, target.type) is None:
                raise Refusal(f"the updates of {stem(target.container)} cannot be regrouped")
            update = Update(target, node.wcr, value)
            self.updates.append(update._replace(term=select(condition, value, update.identity)))
            return
        if node.wcr and not isinstance(node.wcr, Op):
            raise Refusal(f"{stem(target.container)} has a custom conflict resolution")
        current = self._read(target)
        self.known[target] = resolved(node.wcr, current, value) if node.wcr else value
        if not is_own:
            self._written[target] = None
