"""Computes equal matrix products once, whatever their scales, and builds chains from them.

    x = 3 * MatMul(p, s);  y = MatMul(x, p)              u = MatMul(p, s);  v = MatMul(u, p)
    t = 2 * MatMul(p, s);  z = t @ p @ s @ p     ->      y = 3 * v;  z = 2 * MatMul(u, v)

GEMM too applies a scale to the finished sum. Only a scale near one moves past further products, as
any other may be what keeps them in range.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from headrace.expr import FLOAT16, TRUE, Const, Expr, apply
from headrace.ir import (
    Alloc,
    Block,
    Container,
    Graph,
    Node,
    Tasklet,
    Window,
    computed,
    effects,
    nest,
    with_blocks,
)
from headrace.ir.thresholds import Thresholds
from headrace.library import MatMul
from headrace.transforms.base import Context, Note, Settings
from headrace.transforms.product_folding import is_mild, times


def share_products(graph: Graph, settings: Settings) -> Graph:
    context = Context(graph, settings)

    def visit(block: Block) -> Block:
        return _Sharing(context).of(tuple(with_blocks(x, map(visit, x.blocks)) for x in block))

    return replace(graph, body=visit(graph.body))


def is_large_product(node: Node, thresholds: Thresholds) -> bool:
    """Whether it is a product of matrices that may be regrouped, and is worth it."""
    if not isinstance(node, MatMul) or any(x.loads for x in computed(node)):
        return False
    type = node.scale.type
    return type.is_inexact and type is not FLOAT16 and not node.is_fusible(thresholds)


@dataclass(eq=False)
class _Matrix:
    """A value: what some window held at some time, or the unscaled product of two `halves`."""

    word: tuple[int, ...]  # The numbers of the matrices that it is the product of.
    shape: tuple[Expr, ...]
    halves: "tuple[_Matrix, ...]" = ()
    window: Window | None = None
    is_regrouped: bool = False  # Its halves are not the factors that the program gives.
    is_wanted: bool = False  # In an array of its own.

    def want(self) -> None:
        if not self.is_wanted:
            self.is_wanted = True
            for half in self.halves:
                half.want()


class _Multiple(NamedTuple):
    scale: Expr
    matrix: _Matrix


class _Sharing:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.known: dict[tuple[int, ...], _Matrix] = {}
        self.held: dict[Window, _Multiple] = {}

    def of(self, block: Block) -> Block:
        if sum(is_large_product(x, self.context.thresholds) for x in block) < 2:
            return block
        results = [self._follow(node) for node in block]
        return tuple(x for pair in zip(block, results, strict=True) for x in self._rewritten(*pair))

    def _follow(self, node: Node) -> _Multiple | None:
        """What the node computes, if it is a product."""
        result = None
        if isinstance(node, MatMul) and is_large_product(node, self.context.thresholds):
            left, right = map(self._read, node.factors)
            scale = times(node.scale, times(left.scale, right.scale))
            result = _Multiple(scale, self._product(left.matrix, right.matrix, node))
        written = self.context.dependences.with_aliases(effects(node).writes)
        self.held = {x: value for x, value in self.held.items() if x.container not in written}
        if (
            isinstance(node, MatMul)
            and result
            and is_mild(result.scale) is TRUE
            and not node.accumulates
        ):
            self.held[node.outputs[0]] = result
        return result

    def _read(self, window: Window) -> _Multiple:
        if window not in self.held:
            word = (len(self.known),)
            self.known[word] = _Matrix(word, window.shape, window=window)
            self.held[window] = _Multiple(Const(1, window.type), self.known[word])
        return self.held[window]

    def _product(self, left: _Matrix, right: _Matrix, node: MatMul) -> _Matrix:
        word = left.word + right.word
        if word in self.known:
            self.known[word].want()
            return self.known[word]
        # Even halves cost no more, and may leave the longer of the given ones unused.
        splits = [(left, right)]
        for k in range(1, len(word)):
            one, other = self.known.get(word[:k]), self.known.get(word[k:])
            if one and other and one.shape[-1] is left.shape[-1] and self._are_at_hand(one, other):
                splits.append((one, other))
        halves = min(splits, key=lambda pair: max(len(x.word) for x in pair))
        new = _Matrix(word, node.outputs[0].shape, halves, is_regrouped=halves != (left, right))
        self.known[word] = new
        if new.is_regrouped:
            written = self.context.dependences.with_aliases(effects(node).writes)
            is_in_place = any(x.window and x.window.container in written for x in halves)
            for matrix in [new] if is_in_place else halves:
                matrix.want()
        return new

    def _are_at_hand(self, *matrices: _Matrix) -> bool:
        return all(x.window is None or self._read(x.window).matrix is x for x in matrices)

    def _rewritten(self, node: Node, result: _Multiple | None) -> Block:
        if result is None or not (result.matrix.is_wanted or result.matrix.is_regrouped):
            return (node,)
        assert isinstance(node, MatMul)
        (output,), (scale, matrix), source = node.outputs, result, node.source
        self.context.settings.notes.append(Note("ProductSharing", source, None))
        factors: list[Window | Expr] = [x.window for x in matrix.halves if x.window]
        if not matrix.is_wanted:
            return (replace(node, inputs=(*factors, scale)),)
        names, shape, first = self.context.names, output.shape, Block()
        if matrix.window is None:
            own = Container(names.fresh("shared"), output.type, shape, (*range(len(shape)),))
            matrix.window = own.whole
            product = MatMul((*factors, Const(1, own.type)), (own.whole,), source=source)
            first = Alloc(own, source=source), replace(product, implementation=node.implementation)
        symbols = names.indices(len(shape))
        target, value = output.at(*symbols), times(scale, matrix.window.at(*symbols))
        value = apply("add", target, value) if node.accumulates else value
        return *first, *nest(symbols, shape, [Tasklet(target, value, source=source)], source)
