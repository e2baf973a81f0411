"""Factorizations of one matrix, with LAPACK's conventions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from headrace.expr import (
    FLOAT64,
    INDEX,
    TRUE,
    ZERO,
    Const,
    Expr,
    Load,
    Symbol,
    apply,
    at_most,
    bottom_up,
    cast,
    equal,
    index,
    less,
    value_of,
    where,
)
from headrace.ir import Alloc, Block, Branch, Container, Let, Library, Loop, Node, Tasklet
from headrace.library.expansions import Surroundings, Unsuitable, expansion

_LARGEST_UNROLLED = 6


@dataclass(frozen=True, eq=False)
class Factorization(Library):
    """Overwrites its first output, a matrix of doubles, and sets its last to nonzero on failure.

    Every output is a whole container in column order. Every input is a scalar.
    """


class Solve(Factorization):
    """`(sides) -> (a, x, pivots, info)`, which solves for `x` in place.

    It leaves U of the LU factors in the upper triangle, and the pivot rows counted from 1.
    """


class Cholesky(Factorization):
    """`() -> (a, info)`, which reads and writes only the lower triangle."""


class QR(Factorization):
    """`(columns of q) -> (a, scales, q, info)`, which leaves R in the upper triangle."""


class Eigh(Factorization):
    """`(job, triangle) -> (a, values, info)`, which leaves the vectors in `a`."""


class SVD(Factorization):
    """`(job) -> (a, values, u, vh, info)`."""


class Lstsq(Factorization):
    """`(sides, cutoff) -> (a, x, values, rank, info)`; `x` has rows for the longer side of `a`."""


class _Steps:
    """Collects statements in order."""

    def __init__(self, node: Factorization, at: Surroundings) -> None:
        self.names, self.source = at.names, node.source
        self.nodes: list[Node] = []

    def add(self, node: Node) -> None:
        self.nodes.append(replace(node, source=self.source))

    def set(self, target: Load, value: Expr) -> None:
        self.add(Tasklet(target, cast(value, target.type)))

    def let(self, name: str, value: Expr) -> Expr:
        symbol = self.names.symbol(name, value.type)
        self.add(Let(symbol, value))
        return symbol

    def variable(self, name: str, value: Expr) -> Load:
        container = Container(self.names.fresh(name), value.type)
        self.add(Alloc(container))
        self.set(container.at(), value)
        return container.at()

    def loop(self, start: Expr, stop: Expr, body: Callable[[Expr], None]) -> None:
        (symbol,) = self.names.indices(1)
        self.add(Loop(symbol, start, stop, self._block(lambda: body(symbol))))

    def when(self, condition: Expr, body: Callable[[], None]) -> None:
        self.add(Branch(condition, self._block(body)))

    def _block(self, body: Callable[[], None]) -> Block:
        outer, self.nodes = self.nodes, []
        body()
        inner, self.nodes = tuple(self.nodes), outer
        return inner

    def scale(self, target: Load, factor: Expr) -> None:
        self.set(target, apply("multiply", target, cast(factor, target.type)))

    def deduct(self, target: Load, x: Expr, y: Expr) -> None:
        self.set(target, apply("subtract", target, apply("multiply", x, y)))

    def swap(self, x: Load, y: Load) -> None:
        first = self.let("first", x)
        self.set(x, y)
        self.set(y, first)

    def finish(self) -> Block:
        return tuple(self.nodes)


class _StraightSteps(_Steps):
    """Unrolls every loop and holds every element in a symbol, without a branch."""

    def __init__(self, node: Factorization, at: Surroundings) -> None:
        super().__init__(node, at)
        self.outputs = {window.container for window in node.outputs}
        self.held: dict[Expr, Expr] = {}
        self.condition = TRUE

    def set(self, target: Load, value: Expr) -> None:
        new = where(self.condition, cast(value, target.type), target)
        self.held[target] = self.let("item", new)

    def when(self, condition: Expr, body: Callable[[], None]) -> None:
        self.condition = self.let("condition", condition)
        body()
        self.condition = TRUE

    def let(self, name: str, value: Expr) -> Expr:
        value = bottom_up(lambda x: self.held.get(x, x))(value)
        return value if isinstance(value, Const | Symbol) else super().let(name, value)

    def loop(self, start: Expr, stop: Expr, body: Callable[[Expr], None]) -> None:
        for k in range(value_of(start), value_of(stop)):
            body(index(k))

    def finish(self) -> Block:
        for target, value in self.held.items():
            if isinstance(target, Load) and target.container in self.outputs:
                super().set(target, value)
        return super().finish()


def _magnitude(x: Expr) -> Expr:
    """The measure by which LAPACK chooses a pivot."""
    if x.type.kind != "c":
        return apply("absolute", x)
    return apply("add", *(apply("absolute", apply(part, x)) for part in ("real", "imag")))


def _eliminate(node: Factorization, do: _Steps) -> Block:
    a, x, pivots, info = node.outputs
    n, sides = x.shape

    def choose_pivot(k: Expr) -> Expr:
        row, largest = do.variable("row", k), do.variable("largest", _magnitude(a.at(k, k)))

        def compare(i: Expr) -> None:
            size = do.let("size", _magnitude(a.at(i, k)))
            do.set(row, where(less(largest, size), i, row))
            do.set(largest, where(less(largest, size), size, largest))

        do.loop(k + 1, n, compare)
        do.set(info.at(), where(equal(largest, Const(0, FLOAT64)), 1, cast(info.at(), INDEX)))
        return do.let("pivot", row)

    def clear_column(k: Expr) -> None:
        pivot = choose_pivot(k)
        do.set(pivots.at(k), pivot + 1)

        def swap_rows(i: Expr) -> None:
            do.loop(k, n, lambda j: do.swap(a.at(k, j), a.at(i, j)))
            do.loop(ZERO, sides, lambda j: do.swap(x.at(k, j), x.at(i, j)))

        do.loop(k + 1, n, lambda i: do.when(equal(i, pivot), lambda: swap_rows(i)))
        inverse = do.let("inverse", apply("reciprocal", a.at(k, k)))

        def clear(i: Expr) -> None:
            factor = do.let("factor", apply("multiply", a.at(i, k), inverse))
            do.loop(k + 1, n, lambda j: do.deduct(a.at(i, j), factor, a.at(k, j)))
            do.loop(ZERO, sides, lambda j: do.deduct(x.at(i, j), factor, x.at(k, j)))

        do.loop(k + 1, n, clear)

    def back_substitute(k: Expr) -> None:
        inverse = do.let("inverse", apply("reciprocal", a.at(k, k)))
        do.loop(ZERO, sides, lambda j: do.scale(x.at(k, j), inverse))
        do.loop(
            ZERO,
            k,
            lambda i: do.loop(ZERO, sides, lambda j: do.deduct(x.at(i, j), a.at(i, k), x.at(k, j))),
        )

    do.set(info.at(), ZERO)
    do.loop(ZERO, n, clear_column)
    do.loop(ZERO, n, lambda done: back_substitute(n - 1 - done))
    return do.finish()


def _take_roots(node: Factorization, do: _Steps) -> Block:
    a, info = node.outputs
    n = a.shape[0]

    def finish_column(k: Expr) -> None:
        square = do.let("square", cast(a.at(k, k), FLOAT64))
        do.set(info.at(), where(at_most(square, Const(0, FLOAT64)), 1, cast(info.at(), INDEX)))
        root = do.let("root", apply("sqrt", square))
        inverse = do.let("inverse", apply("reciprocal", root))
        do.set(a.at(k, k), root)
        do.loop(k + 1, n, lambda i: do.scale(a.at(i, k), inverse))

        def update(j: Expr) -> None:
            factor = do.let("factor", apply("conjugate", a.at(j, k)))
            do.loop(j, n, lambda i: do.deduct(a.at(i, j), a.at(i, k), factor))

        do.loop(k + 1, n, update)

    do.set(info.at(), ZERO)
    do.loop(ZERO, n, finish_column)
    return do.finish()


def _register(kind: type[Factorization], steps: Callable[[Factorization, _Steps], Block]) -> None:
    @expansion(kind, "portable")
    def in_loops(node: Factorization, at: Surroundings) -> Block:
        return steps(node, _Steps(node, at))

    @expansion(kind, "fusible")
    def unrolled(node: Factorization, at: Surroundings) -> Block:
        extents = [value_of(n) for window in node.outputs for n in window.shape]
        if at.strict:
            raise Unsuitable("a strict program calls what NumPy would")
        if not all(n is not None and n <= _LARGEST_UNROLLED for n in extents):
            raise Unsuitable("the matrix is not known to be small")
        return steps(node, _StraightSteps(node, at))


_register(Solve, _eliminate)
_register(Cholesky, _take_roots)
