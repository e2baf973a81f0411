"""Multiplies a few rows by a matrix that is larger than the cache, in one pass over that matrix.

BLAS would first copy the matrix into panels, which takes longer than the product.
"""

from headrace.expr import (
    FLOAT32,
    FLOAT64,
    ONE,
    ZERO,
    Const,
    Expr,
    apply,
    cast,
    floor_divide,
    index,
    less,
    minimum,
    value_of,
)
from headrace.ir import Block, Branch, Let, Loop, Map, Node, Tasklet
from headrace.library.expansions import Surroundings
from headrace.library.products import Product


def streamed_if_large(node: Product, at: Surroundings, otherwise: Block) -> Block:
    batch, rows, columns, terms = node.roles
    if batch or not len(rows) == len(columns) == len(terms) == 1 or at.strict or at.is_in_map:
        return otherwise
    (row,), (column,), (term,) = rows, columns, terms
    count, type = value_of(node.extents[row]), node.outputs[0].type
    is_real = all(x.type is type for x in node.factors) and type in (FLOAT32, FLOAT64)
    is_thin = 0 < (count or 0) <= at.machine.thresholds.most_thin_rows
    if at.machine.is_gpu or not (is_real and at.machine.has_fma and is_thin):
        return otherwise
    for labels, window in zip(node.labels[1:], (node.factors[1], *node.outputs), strict=True):
        if window.strides(at.containers[window.container])[labels.index(column)] is not ONE:
            return otherwise
    size = node.extents[term] * node.extents[column] * type.size
    is_large = less(at.machine.thresholds.streamed_caches * at.machine.cache_bytes, size)
    own = _Streaming(node, at, row, column, term).nodes()
    return (Branch(is_large, own, otherwise, source=node.source),)


class _Streaming:
    def __init__(self, node: Product, at: Surroundings, row: int, column: int, term: int) -> None:
        self.node, self.names, self.labels = node, at.names, (row, column, term)
        self.rows = [index(k) for k in range(value_of(node.extents[row]))]
        self.block = at.names.symbol("block")
        self.depth = at.machine.thresholds.thin_terms
        self.width = at.machine.thresholds.thin_columns

    def nodes(self) -> Block:
        (_, column, term), source = self.labels, self.node.source
        group, rest = self.names.symbol("group"), self.names.symbol("k")
        terms = self.node.extents[term]
        groups = floor_divide(terms, self.depth)
        several = [group * self.depth + k for k in range(self.depth)]
        body = (
            *([] if self.node.accumulates else [self._sweep([])]),
            Loop(group, ZERO, groups, (self._sweep(several),), source=source),
            Loop(rest, groups * self.depth, terms, (self._sweep([rest]),), source=source),
        )
        blocks = floor_divide(self.node.extents[column] + self.width - 1, self.width)
        return (Map(self.block, ZERO, blocks, body, source=source),)

    def _sweep(self, terms: list[Expr]) -> Node:
        """Adds these terms to a block of columns. With none, it clears the block."""
        node, source, j = self.node, self.node.source, self.names.symbol("j")
        loads, stores = list[Node](), list[Node]()

        def elements(i: Expr, k: Expr) -> list[Expr]:
            return [*node.elements(dict(zip(self.labels, (i, j, k), strict=True)))]

        for i in self.rows:
            target = node.elements(dict(zip(self.labels, (i, j, ZERO), strict=True)))[-1]
            total: Expr = Const(0, target.type)
            for k in terms:
                total = apply("fma", *elements(i, k)[:2], total)
            total = apply("fma", cast(node.scale, target.type), total, target) if terms else total
            loads.append(Let(own := self.names.symbol("total", target.type), total, source=source))
            stores.append(Tasklet(target, own, source=source))
        start = self.block * self.width
        stop = minimum(start + self.width, node.extents[self.labels[1]])
        return Map(j, start, stop, (*loads, *stores), source=source)
