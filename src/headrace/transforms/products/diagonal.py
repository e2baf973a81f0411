"""Computes only the diagonal of a matrix product, when nothing else of it is read.

t = MatMul(a, b)                          t[i, i] = Einsum(a[i, k], b[k, i])
map i: s[] <add>= t[i, i]       ->        map i: s[] <add>= t[i, i]
"""

from dataclasses import replace

from headrace.expr import Expr, minimum
from headrace.ir import Window, memlets
from headrace.library import Einsum, MatMul
from headrace.transforms.core.base import Cursor, Transformation
from headrace.transforms.products.folding import users_of


class ProductDiagonal(Transformation):
    candidates = MatMul

    def apply(self, cursor: Cursor) -> None:
        node, context = cursor.node, cursor.context
        assert isinstance(node, MatMul)
        (result,) = node.outputs
        if (
            node.is_fusible(context.thresholds)
            or result != context.containers[result.container].whole
        ):
            return
        others = (cursor.nodes[k] for k in users_of(result.container, cursor) if k != cursor.index)
        uses = (x for other in others for x in memlets(other) if x.container == result.container)
        reads = [x.indices for x in uses if not x.is_write]
        if not reads or not all(at and at[-1] is not None and at[-1] is at[-2] for at in reads):
            return
        length = context.facts.simplify(minimum(*result.shape[-2:]))
        (a, b), (*batch, i, _), (*_, k, _) = node.factors, node.labels[-1], node.labels[1]
        inputs: tuple[Window | Expr, ...] = (
            replace(a, shape=(*a.shape[:-2], length, a.shape[-1])),
            replace(b, shape=(*b.shape[:-1], length)),
            node.scale,
        )
        step = tuple(x + y for x, y in zip(*result.steps[-2:], strict=True))
        diagonal = Window(result.first, (*result.steps[:-2], step), (*result.shape[:-2], length))
        labels = (*batch, i, k), (*batch, k, i), (*batch, i)
        cursor.replace(
            [Einsum(inputs, (diagonal,), labels, accumulates=node.accumulates, source=node.source)]
        )
