"""Estimates how far an operator's arithmetic stays from overflow and underflow.

All numbers here are exponents of two, and that of zero is minus infinity.
"""

import math
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from headrace.expr import Apply, Const, Expr, Load, Symbol, subexpressions
from headrace.ir import Graph, Let, Tasklet, computed, walk

ZERO = -math.inf

# A small error in an operand of these is a small error in their result.
_LIKE_SUMS = {"add", "subtract", "negative", "absolute", "minimum", "maximum", "cast", "select"}
_LIKE_SUMS |= {"where", "real", "imag", "conjugate"}
_ODD = {"sin", "tan", "sinh", "tanh", "arcsin", "arctan", "erf"}
_SMOOTH = {"multiply", "cos", "cosh", "exp", *_ODD, *_LIKE_SUMS}
_SLACK = 16  # By so much, the estimate of a number may be off.
_SWEEPS = 3  # Enough for a source to reach the fields that start at zero.


class Magnitude(NamedTuple):
    size: float  # Of the values that count: a field's largest.
    least: float  # Of those that are not zero.
    peak: float  # A bound on all.
    error: float = ZERO  # What it would lose if each denormal number were taken as zero.

    @staticmethod
    def of(largest: float, least: float | None = None) -> "Magnitude":
        size = exponent(largest)
        return Magnitude(size, size if least is None else min(exponent(least), size), size)


class Room(NamedTuple):
    above: float  # From the largest intermediate result to overflow.
    below: float  # From the size of a field that is written to its error.


_ONE = Magnitude(0, 0, 0)


def exponent(value: float) -> float:
    if not math.isfinite(value):
        return math.inf
    return math.frexp(value)[1] if value else ZERO


def delicate_reads(graph: Graph) -> set[str]:
    """The containers whose smallest values matter: those in divisors, roots, tests and the like."""
    sources: dict[object, set[str]] = {}  # Of the transients and symbols.
    found: set[str] = set()

    def reads(x: Expr) -> set[str]:
        direct = {load.container for load in x.loads}
        return direct.union(*(sources.get(key, ()) for key in (*direct, *x.symbols)))

    parameters = {x.name for x in graph.parameters}
    for node in walk(graph.body):
        for x in subexpressions(*computed(node)):
            if isinstance(x, Apply) and x.op.name not in _SMOOTH:
                operands = x.operands[x.op.name == "divide" :]
                found.update(*(reads(y) for y in operands if y.type.is_inexact))
        if isinstance(node, Let):
            sources[node.symbol] = reads(node.value)
        elif isinstance(node, Tasklet) and node.target.container not in parameters:
            sources.setdefault(node.target.container, set()).update(reads(node.value))
    return found & parameters


def room(graph: Graph, inputs: Mapping[str, Magnitude], written: Set[str]) -> Room:
    """`inputs` describes the parameters by name. Any other, such as an integer, counts as one."""
    estimate = _Estimate(inputs, written)
    nodes = (node for node in walk(graph.body) if isinstance(node, Let | Tasklet))
    statements = {node: subexpressions(node.value) for node in nodes}
    for _ in range(_SWEEPS if any(x.size == ZERO for x in inputs.values()) else 2):
        estimate.sweep(statements)
    return Room(estimate.above, estimate.below)


class _Estimate:
    def __init__(self, inputs: Mapping[str, Magnitude], written: Set[str]) -> None:
        self._known, self._written = dict(inputs), written
        self.above = self.below = math.inf

    def sweep(self, statements: Mapping[Let | Tasklet, Sequence[Expr]]) -> None:
        for node, parts in statements.items():
            found: dict[Expr, Magnitude] = {}
            for x in parts:
                found[x] = self._rounded(x, [found[y] for y in x.operands])
            if isinstance(node, Let):
                self._known[node.symbol.name] = found[node.value]
            elif node.value.type.is_inexact and found[node.value].size != ZERO:
                self._store(node.target.container, found[node.value])

    def _store(self, name: str, new: Magnitude) -> None:
        old = self._known.get(name, new)
        old = new if old.size == ZERO else old
        size, peak = min(old.size, new.size), max(old.peak, new.peak)
        if name in self._written:
            self.below = min(self.below, size - new.error)
            self._known[name] = Magnitude(size, size, peak)
        else:
            self._known[name] = Magnitude(
                size, min(old.least, new.least), peak, max(old.error, new.error)
            )

    def _rounded(self, x: Expr, operands: list[Magnitude]) -> Magnitude:
        if not x.type.is_inexact:
            return _ONE
        if x.loads and not any(load.container in self._known for load in x.loads):
            return _ONE  # Such as the weight of a sparse point, from its coordinates.
        if isinstance(x, Const):
            found = Magnitude.of(abs(x.value))
        elif isinstance(x, Load | Symbol):
            found = self._known.get(x.container if isinstance(x, Load) else x.name, _ONE)
        else:
            assert isinstance(x, Apply)
            found = _result(x, operands)
        # Half precision is only stored, and what is stored is the same with any liberties.
        if found.size == ZERO or x.type.size == 2:
            return found
        limits = np.finfo(x.type.dtype)
        if not isinstance(x, Const):
            self.above = min(self.above, limits.maxexp - found.peak)
        is_normal = not x.loads and found.least > limits.minexp + _SLACK
        return found if is_normal else found._replace(error=max(found.error, limits.minexp))


def _result(x: Apply, operands: list[Magnitude]) -> Magnitude:
    name, a, b = x.op.name, operands[0], operands[-1]
    if name in _LIKE_SUMS:
        return Magnitude(*map(max, zip(*operands[name in ("select", "where") :], strict=True)))
    if (name in ("multiply", "divide", "sqrt") or name in _ODD) and ZERO in (a.size, b.size):
        return Magnitude.of(0)
    if name == "multiply":
        error = max(a.error + b.peak, b.error + a.peak)
        return Magnitude(a.size + b.size, a.least + b.least, a.peak + b.peak, error)
    if name == "divide":
        error = max(a.error, b.error + a.peak - b.least) - b.least
        return Magnitude(a.size - b.size, a.least - b.peak, a.peak - b.least, error)
    if name in _ODD:
        return Magnitude(min(a.size, 0), min(a.least, 0), min(a.peak, 0), a.error)
    if name in _SMOOTH:
        return _ONE._replace(error=a.error)
    power = 0.5 if name == "sqrt" else 0.0
    if name == "power" and isinstance(given := x.operands[1], Const):
        power = float(np.real(given.value))
    size, *ends = (power * y if math.isfinite(y) else 0 for y in (a.size, a.least, a.peak))
    relative = max((y.error - y.least for y in operands if y.size != ZERO), default=ZERO)
    return Magnitude(size, min(ends), max(ends), max(ends) + relative)
