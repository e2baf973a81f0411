"""Computes of a product only the box, or the diagonal, that is read.

t = MatMul(a, b)                          t[i, i] = Einsum(a[i, k], b[k, i])
map i: s[] <add>= t[i, i]       ->        map i: s[] <add>= t[i, i]
"""

from dataclasses import replace
from itertools import combinations

from headrace.analysis.footprints import hull
from headrace.analysis.regions import may_read
from headrace.expr import ZERO, Expr, at_most, maximum, minimum
from headrace.ir import Let, Window, walk
from headrace.library import Einsum, Product
from headrace.library.products import Labels
from headrace.transforms.core.base import Cursor, Policy
from headrace.transforms.products.folding import users_of


class ProductDemand(Policy):
    candidates = Product

    def apply(self, cursor: Cursor[Product]) -> None:
        node, context, facts = cursor.node, cursor.context, cursor.context.facts
        array, kept = context.containers[node.outputs[0].container], node.labels[-1]
        later = [k for k in users_of(array.name, cursor) if k > cursor.index]
        reads = [x for k in later for x in may_read(cursor.nodes[k], array.name)]
        if node.is_fusible(context.thresholds) or node.outputs[0] != array.whole or not reads:
            return
        ranges, merged = dict(zip(kept, hull(reads, array, facts), strict=True)), dict[int, int]()
        for d, e in combinations(range(len(kept)), 2):
            if not merged and all(
                x.indices and x.indices[d] is x.indices[e] is not None for x in reads
            ):
                (start, stop), (first, last) = ranges[kept[d]], ranges[kept[e]]
                both = facts.simplify(maximum(start, first)), facts.simplify(minimum(stop, last))
                ranges[kept[d]], ranges[kept[e]], merged[kept[e]] = both, both, kept[d]
        unborn = {x.symbol for x in walk((*cursor.nodes[cursor.index :],)) if isinstance(x, Let)}
        for start, stop in ranges.values():
            if unborn & (start.symbols | stop.symbols) or not facts.proves(at_most(start, stop)):
                return

        def part(window: Window, labels: Labels) -> Window:
            ends = [ranges.get(x, (ZERO, n)) for x, n in zip(labels, window.shape, strict=True)]
            first = window.at(*(start for start, _ in ends))
            return Window(first, window.steps, tuple(stop - start for start, stop in ends))

        *factors, result = map(part, (*node.factors, array.whole), node.labels)
        inputs: tuple[Window | Expr, ...] = (*factors, node.scale)
        if merged:
            *labels, twice = (tuple(merged.get(x, x) for x in own) for own in node.labels)
            result, kept = _diagonal(result, twice)
            node = Einsum((), (), (*labels, kept), accumulates=node.accumulates, source=node.source)
        if result != array.whole:
            context.record("restrict", array, *(f"{x}:{y}" for x, y in ranges.values()))
            cursor.replace([replace(node, inputs=inputs, outputs=(result,))])


def _diagonal(window: Window, labels: Labels) -> tuple[Window, Labels]:
    """With one axis for the two that have the same label."""
    axes: dict[int, tuple[tuple[Expr, ...], Expr]] = {}
    for label, step, extent in zip(labels, window.steps, window.shape, strict=True):
        other = axes[label][0] if label in axes else (ZERO,) * len(step)
        axes[label] = tuple(x + y for x, y in zip(step, other, strict=True)), extent
    steps, shape = zip(*axes.values(), strict=True)
    return Window(window.first, steps, shape), tuple(axes)
