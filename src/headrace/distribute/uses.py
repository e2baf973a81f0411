"""What a program does to the elements of an argument, in order, as far as can be told on entry.

The value that an element came with matters unless it is surely set before it is read. So reads
may be stated too widely, and writes too narrowly. A loop becomes an axis of each window where it
can, and stays a loop where its order matters, as in a recurrence.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain

from headrace.analysis import Facts
from headrace.distribute.products import is_overwriting
from headrace.expr import (
    ONE,
    ZERO,
    Expr,
    Load,
    Symbol,
    is_op,
    linear_in,
    minimum,
    negate,
    subexpressions,
    substitute,
    value_of,
    where,
)
from headrace.ir import (
    Bind,
    Block,
    Branch,
    Container,
    For,
    Graph,
    Let,
    Map,
    Node,
    Operation,
    Region,
    Return,
    Tasklet,
    View,
    Window,
    computed,
    effects,
    operands,
    rewrite_field,
)
from headrace.runtime.templates import only_wraps


class Kind(Enum):
    READ = "HR_IS_READ"
    SET = "HR_IS_SET"
    SHARED = "HR_IS_SHARED"  # One rank's value goes to the others, whether or not it has been set.


@dataclass(frozen=True)
class Use:
    kind: Kind
    window: Window

    @property
    def symbols(self) -> frozenset[Symbol]:
        x = self.window
        return x.first.symbols.union(*(y.symbols for y in chain(x.shape, *x.steps)))


@dataclass(frozen=True)
class Repeat:
    symbol: Symbol
    start: Expr
    stop: Expr
    body: "Uses"

    @property
    def symbols(self) -> frozenset[Symbol]:
        inner = self.start.symbols.union(self.stop.symbols, *(x.symbols for x in self.body))
        return inner - {self.symbol}


Uses = tuple[Use | Repeat, ...]


def flattened(uses: Uses) -> Iterator[Use]:
    for x in uses:
        yield from flattened(x.body) if isinstance(x, Repeat) else [x]


class Tracer:
    """For one argument. `shared` has the boxes that a divided node sends on but may not fill."""

    def __init__(
        self, graph: Graph, array: Container, shared: Mapping[Node, Sequence[Window]]
    ) -> None:
        self._array, self._shared, self._facts = array, shared, Facts.on_entry(graph)
        self._on_entry = {x for x in graph.inputs if isinstance(x, Symbol)}
        self._values: dict[Symbol, Expr] = {x: x for x in self._on_entry}
        # The array and its views, each with its offset in the array.
        self.views: dict[str, tuple[Container, Expr]] = {array.name: (array, ZERO)}

    def known(self, x: Expr) -> Expr | None:
        """Its value, if that can be computed without data, and without harm if in vain."""
        if x.loads or x.may_overflow or not x.symbols <= self._values.keys():
            return None
        divisions = (y for y in subexpressions(x) if is_op(y, "floor_divide", "remainder"))
        if any(not value_of(y.operands[1]) for y in divisions):
            return None
        return substitute(x, {y: self._values[y] for y in x.symbols})

    def _all_known(self, expressions: Iterable[Expr]) -> dict[Expr, Expr] | None:
        found = {x: self.known(x) for x in expressions}
        known = {x: value for x, value in found.items() if value is not None}
        return known if len(known) == len(found) else None

    def block(self, block: Block) -> Uses:
        """All that follows a possible exit may not happen."""
        sure, unsure, may_have_left = list[Use | Repeat](), list[Use | Repeat](), False
        for node in block:
            (unsure if may_have_left else sure).extend(self._node(node))
            may_have_left |= bool(effects(node).exits)
        return self._pruned((*sure, *_unsure(self._pruned(unsure))))

    def _node(self, node: Node) -> Uses:
        if isinstance(node, Let) and (value := self.known(node.value)) is not None:
            self._values[node.symbol] = value
        if not any(map(effects(node).touches, self.views)):
            return ()
        shared = self._uses(Kind.SHARED, self._shared.get(node, ()))
        loads = (load for x in computed(node) for load in x.loads)
        reads = self._uses(Kind.READ, map(_element, loads))
        return *reads, *self._inside(node), *shared

    def _inside(self, node: Node) -> Uses:
        match node:
            case Tasklet():
                return self._uses(Kind.READ if node.wcr else Kind.SET, [_element(node.target)])
            case For():
                return self._loop(node)
            case Branch():
                return self._branch(node)
            case Region():
                return self.block(node.body)
            case View() | Bind():
                is_followed = node.first.container not in self.views or self._follows(node)
                return () if is_followed else (Use(Kind.READ, self._array.whole),)
            case Return() if only_wraps(node.template):
                return ()
            case Operation() if is_overwriting(node):
                given = (x for x in node.inputs if isinstance(x, Window))
                return *self._uses(Kind.READ, given), *self._uses(Kind.SET, node.outputs)
        inner = (x for block in node.blocks for x in _unsure(self.block(block)))
        return *self._uses(Kind.READ, (x for x in operands(node) if isinstance(x, Window))), *inner

    def _follows(self, node: View | Bind) -> bool:
        """Takes a view as another name for the array, if it is the same throughout the call."""
        if isinstance(node, Bind) or node.container.type.size != self._array.type.size:
            return False
        values = self._all_known(computed(node))
        if values is None or any(not x.symbols <= self._on_entry for x in values.values()):
            return False
        outer, offset = self.views[node.first.container]
        view, indices = rewrite_field((node.container, node.first.operands), values.__getitem__)
        self.views[view.name] = view, offset + outer.offset(indices)
        return True

    def _uses(self, kind: Kind, windows: Iterable[Window]) -> Uses:
        found = []
        for x in (x for x in windows if x.container in self.views):
            indices = [*map(self.known, x.first.operands)]
            if (values := self._all_known(chain(x.shape, *x.steps))) is None:
                x, indices = _element(x.first), [None] * len(indices)
            else:
                x = Window(x.first, *rewrite_field((x.steps, x.shape), values.__getitem__))
            if kind is not Kind.SET or None not in indices:
                found.append(Use(kind, self._at(x, indices)))
        return tuple(found)

    def _at(self, window: Window, indices: Sequence[Expr | None]) -> Window:
        """The window from another first element. For None, it takes the whole axis."""
        container = self.views[window.container][0]
        lost = [d for d, x in enumerate(indices) if x is None]
        kept = (tuple(ZERO if d in lost else x for d, x in enumerate(y)) for y in window.steps)
        return Window(
            container.at(*(ZERO if x is None else x for x in indices)),
            (*(container.whole.steps[d] for d in lost), *kept),
            (*(container.shape[d] for d in lost), *window.shape),
        )

    def _branch(self, node: Branch) -> Uses:
        sides = [self.block(x) for x in node.blocks]
        both = [x for x in sides[0] if isinstance(x, Use) and x.kind is Kind.SET and x in sides[1]]
        if (condition := self.known(node.condition)) is None:
            return *_unsure(sides[0]), *_unsure(sides[1]), *both
        sides = [tuple(x for x in side if x not in both) for side in sides]
        return *_only_if(condition, sides[0]), *_only_if(negate(condition), sides[1]), *both

    def _loop(self, node: For) -> Uses:
        start, stop, symbol = self.known(node.start), self.known(node.stop), node.symbol
        if start is None or stop is None:
            return _unsure(self.block(node.body))
        self._values[symbol] = symbol
        body = self.block(node.body)
        if effects(node).exits:
            body = _unsure(body)
        kinds = {x.kind for x in flattened(body)}
        if all(symbol not in x.symbols for x in body):
            stop = minimum(stop, start + 1)
        elif kinds >= {Kind.READ, Kind.SET} and not isinstance(node, Map):
            return (Repeat(symbol, start, stop, body),)
        over = Repeat(symbol, start, stop, ())
        return tuple(self._over(x, over, Kind.SET not in kinds) for x in body)

    def _over(self, use: Use | Repeat, loop: Repeat, may_widen: bool) -> Use | Repeat:
        """One use in all iterations."""
        symbol, repeated = loop.symbol, replace(loop, body=(use,))
        if isinstance(use, Repeat):
            return repeated
        x = use.window
        lines = [linear_in(index, symbol) for index in x.first.operands]
        is_rigid = all(symbol not in y.symbols for y in chain(x.shape, *x.steps))
        if not is_rigid or (None in lines and not may_widen):
            return repeated
        step = tuple(ZERO if line is None else line[0] for line in lines)
        if symbol not in use.symbols and use.kind is Kind.READ:
            return use
        x = Window(x.first, (step, *x.steps), (loop.stop - loop.start, *x.shape))
        return Use(use.kind, self._at(x, [y and y[0] * loop.start + y[1] for y in lines]))

    def _pruned(self, uses: Iterable[Use | Repeat]) -> Uses:
        """Without what an earlier use has settled."""
        found, settled = dict[Use | Repeat, None](), set[Window]()
        for x in uses:
            if isinstance(x, Use) and x.window in settled:
                continue
            found[x] = None
            if isinstance(x, Use) and x.kind is not Kind.SHARED:
                settled.add(x.window)
                if self._is_whole(x.window):
                    break
        return tuple(found)

    def _is_whole(self, window: Window) -> bool:
        whole, proves = self._array.whole, self._facts.proves_nonnegative
        if window.first is not whole.first:
            return False
        extents = dict(zip(whole.steps, whole.shape, strict=True))
        axes = zip(window.steps, window.shape, strict=True)
        return all(proves(n - extents.pop(step, ONE)) for step, n in axes) and not extents


def _element(load: Load) -> Window:
    return Window(load, (), ())


def _unsure(uses: Uses) -> Uses:
    """For code that may not run, nothing is surely set."""
    inner = (replace(x, body=_unsure(x.body)) if isinstance(x, Repeat) else x for x in uses)
    return tuple(x for x in inner if (x.body if isinstance(x, Repeat) else x.kind is not Kind.SET))


def _only_if(condition: Expr, uses: Uses) -> Iterator[Use | Repeat]:
    for x in uses:
        if isinstance(x, Repeat):
            yield replace(x, stop=where(condition, x.stop, x.start))
        elif x.kind is Kind.SET:
            still, window = (ZERO,) * len(x.window.first.operands), x.window
            shape = where(condition, ONE, ZERO), *window.shape
            yield Use(x.kind, Window(window.first, (still, *window.steps), shape))
        else:
            yield x
