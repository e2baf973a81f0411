"""Reads matrix products, and the scalings between them, as chains of matrices."""

from collections.abc import Iterator
from dataclasses import dataclass

from headrace.expr import FLOAT16, Expr, value_of
from headrace.ir import Alloc, Node, Window, computed, effects
from headrace.ir.thresholds import Thresholds
from headrace.library import MatMul
from headrace.transforms.core.base import Cursor
from headrace.transforms.products.folding import changes, scaling_of, users_of


@dataclass(eq=False)
class Matrix:
    """A value: what a window holds at some time, or the unscaled product of two `halves`."""

    shape: tuple[Expr, ...]
    window: Window | None = None  # Where it is, once it has been computed.
    halves: "tuple[Matrix, ...]" = ()
    link: MatMul | None = None  # The node of the program that multiplies at this place.

    def leaves(self) -> "Iterator[Matrix]":
        if not self.halves:
            yield self
        for half in self.halves:
            yield from half.leaves()


def transposed(window: Window) -> Window:
    *batch, rows, columns = range(len(window.shape))
    return window.transposed((*batch, columns, rows))


def may_regroup(node: Node) -> bool:
    if not isinstance(node, MatMul) or any(x.loads for x in computed(node)):
        return False
    return node.scale.type.is_inexact and node.scale.type is not FLOAT16


def is_large_product(node: Node, thresholds: Thresholds) -> bool:
    """Whether it is a product of matrices that may be regrouped, and is worth it."""
    return isinstance(node, MatMul) and may_regroup(node) and not node.is_fusible(thresholds)


class Chain:
    """A product, with the products and scalings that exist only to be its factors.

    What they read does not change before the `last` of them, so they can all move to its place.
    """

    def __init__(self, position: int, cursor: Cursor) -> None:
        self.position, self._cursor, last = position, cursor, cursor.nodes[position]
        assert isinstance(last, MatMul)
        self.last = last
        self.scales: list[Expr] = []
        self._inner: list[int] = []
        self.written = self._product(last, position, is_transposed=False)

    @property
    def positions(self) -> list[int]:
        """Of its nodes, and of the declarations of their temporary arrays."""
        nodes = self._cursor.nodes
        own = {name for k in self._inner for name in effects(nodes[k]).writes}
        declared = (
            k for k, x in enumerate(nodes) if isinstance(x, Alloc) and x.container.name in own
        )
        return sorted((*declared, *self._inner, self.position))

    def _product(self, link: MatMul, position: int, is_transposed: bool) -> Matrix:
        factors = [*map(transposed, link.factors[::-1])] if is_transposed else link.factors
        if value_of(link.scale) != 1:
            self.scales.append(link.scale)
        is_square = factors[0].container == factors[1].container
        left, right = (
            Matrix(x.shape, x) if is_square else self._factor(x, position) for x in factors
        )
        return Matrix((*left.shape[:-1], right.shape[-1]), None, (left, right), link)

    def _factor(self, window: Window, reader: int) -> Matrix:
        cursor, context = self._cursor, self._cursor.context
        users = users_of(window.container, cursor)
        if users[1:] != [reader]:
            return Matrix(window.shape, window)
        node, since = cursor.nodes[users[0]], cursor.nodes[users[0] : self.position + 1]
        if isinstance(node, MatMul):
            if (
                is_large_product(node, context.thresholds)
                and not node.accumulates
                and window in (node.outputs[0], transposed(node.outputs[0]))
                and not changes(since, node.factors, context.dependences)
            ):
                self._inner.append(users[0])
                return self._product(node, users[0], window != node.outputs[0])
        elif (scaling := scaling_of(window, node, cursor)) is not None:
            scales, unscaled = scaling
            if not changes(since, [unscaled], context.dependences):
                self._inner.append(users[0])
                self.scales += scales
                return self._factor(unscaled, users[0])
        return Matrix(window.shape, window)


def chains_in(cursor: Cursor) -> list[Chain]:
    """Those of the cursor's block that have a large product, in their order."""
    found, taken = list[Chain](), set[int]()
    for position, node in reversed([*enumerate(cursor.nodes)]):
        if position not in taken and may_regroup(node):
            chain = Chain(position, cursor)
            own = chain.positions
            if any(is_large_product(cursor.nodes[k], cursor.context.thresholds) for k in own):
                found.append(chain)
                taken.update(own)
    return found[::-1]
