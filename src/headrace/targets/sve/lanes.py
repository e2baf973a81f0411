"""Infers which values of a map differ between the lanes of a vector, and how wide a lane is."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from headrace.expr import ONE, ZERO, Apply, Expr, Load, is_op, linear_in, polynomial, value_of
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    For,
    Let,
    Map,
    Node,
    Push,
    Region,
    Tasklet,
    computed,
    walk,
)
from headrace.targets.sve.operations import constant_divisor

_LARGEST_SHORT_STRIDE = 1 << 20  # Times 64 lanes, it fits an offset of 32 bits.


class Address(NamedTuple):
    """Lane `k` uses element `first + k * stride` of a container, or else `first + offsets[k]`."""

    first: Expr
    stride: Expr = ZERO
    offsets: Expr | None = None


class Lanes:
    """A value is a vector if it depends on the map's index, or is assigned by only some lanes."""

    def __init__(self, loop: Map, containers: Mapping[str, Container]) -> None:
        self.loop, self._containers = loop, containers
        self.private = {x.container.name for x in walk(loop.body) if isinstance(x, Alloc)}
        self._symbols, self._variables = {loop.symbol}, set[str]()
        known = 0
        while known < (known := len(self._symbols) + len(self._variables)):
            self._spread(loop.body, set())
        self.vectors = self._vectors()
        self.bits = max(self._widths(), default=64)

    def vary(self, *values: Expr) -> bool:
        return any(
            not self._symbols.isdisjoint(x.symbols)
            or any(load.container in self._variables for load in x.loads)
            for x in values
        )

    def diverge(self, node: Node) -> bool:
        """Whether lanes may take different ways through its blocks."""
        is_conditional = isinstance(node, Branch | For) and self.vary(*computed(node))
        return is_conditional or isinstance(node, Region)

    def is_reduction(self, node: Tasklet) -> bool:
        """Whether it stores in an element that all lanes share."""
        return node.target.container not in self.private and not self.vary(node.target)

    def address(self, element: Load) -> Address:
        offset = self._containers[element.container].offset(element.operands)
        if (stride := self.slope(offset)) is not None:
            return Address(offset, stride)
        first = polynomial({m: c for m, c in offset.terms.items() if not self.vary(*m)})
        return Address(first, offsets=offset - first)

    def slope(self, index: Expr) -> Expr | None:
        """By how much an index grows from lane to lane, if by the same everywhere."""
        line = linear_in(index, self.loop.symbol)
        return line[0] if line and not self.vary(*line) else None

    def _spread(self, block: Block, in_step: set[str]) -> None:
        """`in_step` holds the variables that were declared by the very lanes that run `block`."""
        for node in block:
            if isinstance(node, Alloc):
                in_step.add(node.container.name)
            elif isinstance(node, Let | For) and self.vary(*computed(node)):
                self._symbols.add(node.symbol)
            elif isinstance(node, Tasklet) and (name := node.target.container) in self.private:
                self._variables |= {name} if name not in in_step or self.vary(node.value) else set()
            for inner in node.blocks:
                self._spread(inner, set() if self.diverge(node) else in_step)

    def _vectors(self) -> list[Expr]:
        """All that is held in a vector. An address that steps evenly is not."""
        found: dict[Expr, None] = {}

        def visit(x: Expr) -> None:
            if x in found:
                return
            found[x] = None
            parts = x.operands if self.vary(x) else ()
            if isinstance(x, Load) and self.vary(*x.operands):
                offsets = self.address(x).offsets
                parts = () if offsets is None else (offsets,)
            for part in parts:
                visit(part)

        for node in walk(self.loop.body):
            roots = [x for x in computed(node) if self.vary(x) or isinstance(node, Push)]
            if isinstance(node, Tasklet):
                is_vector = self.vary(node.target) or self.is_reduction(node)
                roots = [node.target, node.value] if is_vector else []
            for root in roots:
                visit(root)
        return list(found)

    def _widths(self) -> Iterator[int]:
        """Gathers, divisions, conversions and compaction exist only for lanes of 32 and 64 bits."""
        yield from (32 for node in walk(self.loop.body) if isinstance(node, Push))
        for x in self.vectors:
            yield 8 * x.type.real.size
            divides = is_op(x, "floor_divide", "remainder", "fmod")
            if x.type.is_inexact or (divides and (constant_divisor(x) or 0).bit_count() != 1):
                yield 32
            if isinstance(x, Apply) and x.type.name == "uint32" and x.operands[0].type.is_inexact:
                yield 64  # So that a negative value wraps, as in NumPy.
            if is_op(x, "absolute") and x.operands[0].type.kind == "c":
                yield 64  # It is computed in double precision.
            if isinstance(x, Load) and self.vary(*x.operands):
                stride = self.address(x).stride
                is_short = abs(value_of(stride) or 2**31) <= _LARGEST_SHORT_STRIDE
                yield 8 if stride is ONE else 32 if is_short else 64
