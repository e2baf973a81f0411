"""Multiplies a chain of matrices in the order that is cheapest for the sizes of each call.

t = MatMul(a, b)              if a (b c) takes clearly less work:
y = MatMul(t, c)      ->        u = MatMul(b, c);  y = MatMul(a, u)
                              else:
                                t = MatMul(a, b);  y = MatMul(t, c)
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from headrace.expr import FLOAT64, ZERO, Const, Expr, all_of, apply, cast, product, value_of
from headrace.ir import Alloc, Block, Branch, Container, Window
from headrace.library import MatMul
from headrace.transforms.base import Cursor, Transformation
from headrace.transforms.product_folding import changes, is_mild, users_of
from headrace.transforms.product_sharing import is_large_product

_LONGEST = 4  # These have five orders, and one more matrix would make fourteen.
_SHARE_THAT_PAYS = Const(0.9, FLOAT64)

Step: TypeAlias = tuple[int, int, int]  # Multiplies the matrices i:j by the matrices j:k.
Order: TypeAlias = tuple[Step, ...]


class ChainOrdering(Transformation):
    candidates = MatMul
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        node = cursor.node
        if not (isinstance(node, MatMul) and _is_link(node, cursor)) or _goes_on(node, cursor):
            return
        chain = _Chain(node, cursor)
        sizes = [chain.matrices[0].shape[0], *(x.shape[1] for x in chain.matrices)]
        small = cursor.context.thresholds.small_product
        if any((value_of(n) or small + 1) <= small for n in (sizes[0], sizes[-1])):
            return  # `ProductFolding` has started from that end.
        distinct: dict[Expr, Order] = {}
        for order in (chain.order, *_orders(0, len(chain.matrices))):
            work = sum((product(sizes[i] for i in step) for step in order), ZERO)
            distinct.setdefault(work, order)
        if len(distinct) == 1:
            return
        written, *others = distinct.values()
        costs = [apply("multiply", _SHARE_THAT_PAYS, _cost(written, sizes))]
        block = chain.nodes(written)
        may_move = [is_mild(x.scale) for x in chain.links.values()]
        for order in others:
            cost = _cost(order, sizes)
            is_best = all_of((*may_move, *(apply("less", cost, x) for x in costs)))
            block = (Branch(is_best, chain.nodes(order), block, source=node.source),)
            costs.append(cost)
        for position in chain.positions:
            cursor.remove_ahead(position)
        cursor.replace(block)


def _is_link(node: MatMul, cursor: Cursor) -> bool:
    return is_large_product(node, cursor.context.thresholds) and len(node.outputs[0].shape) == 2


def _goes_on(node: MatMul, cursor: Cursor) -> bool:
    users = users_of(node.outputs[0].container, cursor)
    reader = cursor.nodes[users[1]] if users[:-1] == [cursor.index] else None
    return (
        isinstance(reader, MatMul)
        and _is_link(reader, cursor)
        and node.outputs[0] in reader.factors
    )


def _orders(i: int, k: int) -> Iterator[Order]:
    if k - i == 1:
        yield ()
    for j in range(i + 1, k):
        yield from ((*x, *y, (i, j, k)) for x in _orders(i, j) for y in _orders(j, k))


def _cost(order: Order, sizes: Sequence[Expr]) -> Expr:
    """As a float, which cannot overflow."""
    add, multiply = (functools.partial(apply, name) for name in ("add", "multiply"))
    steps = (functools.reduce(multiply, (cast(sizes[i], FLOAT64) for i in x)) for x in order)
    return functools.reduce(add, steps)


class _Chain:
    """The matrices of a product, and of the products that exist only to be its factors."""

    def __init__(self, last: MatMul, cursor: Cursor) -> None:
        self.last, self.cursor = last, cursor
        self.matrices: list[Window] = []
        self.links: dict[int, MatMul] = {}  # By the number of matrices to their left.
        self.positions: list[int] = []
        self.order = self._collect(last, cursor.index)

    def _collect(self, link: MatMul, position: int) -> Order:
        ends, steps = [len(self.matrices)], Order()
        for factor in link.factors:
            if (at := self._producer(factor, link, position)) is None:
                self.matrices.append(factor)
            else:
                self.positions.append(at)
                inner = self.cursor.nodes[at]
                assert isinstance(inner, MatMul)
                steps += self._collect(inner, at)
            ends.append(len(self.matrices))
        self.links[ends[1]] = link
        return *steps, (ends[0], ends[1], ends[2])

    def _producer(self, factor: Window, reader: MatMul, position: int) -> int | None:
        cursor, dependences = self.cursor, self.cursor.context.dependences
        users = users_of(factor.container, cursor)
        if users[1:] != [position] or len(self.positions) + 2 == _LONGEST:
            return None
        node = cursor.nodes[users[0]]
        if not (isinstance(node, MatMul) and _is_link(node, cursor)) or node.outputs[0] != factor:
            return None
        if node.accumulates or len({x.container for x in reader.factors}) == 1:
            return None
        is_stale = changes(cursor.nodes[users[0] : cursor.index + 1], node.factors, dependences)
        return None if is_stale else users[0]

    def nodes(self, order: Order) -> Block:
        windows = {(i, i + 1): x for i, x in enumerate(self.matrices)}
        block = Block()
        for i, j, k in order:
            left, right, link = windows[i, j], windows[j, k], self.links[j]
            inputs: tuple[Window | Expr, ...] = (left, right, link.scale)
            if (i, k) == (0, len(self.matrices)):
                outputs, accumulates = self.last.outputs, self.last.accumulates
            else:
                name, shape = self.cursor.context.names.fresh("t"), (left.shape[0], right.shape[1])
                middle = Container(name, left.type, shape, (0, 1))
                block += (Alloc(middle, source=link.source),)
                outputs, accumulates = (middle.whole,), False
            block += (replace(link, inputs=inputs, outputs=outputs, accumulates=accumulates),)
            windows[i, k] = outputs[0]
        return block
