"""Folds the maps that scale a product, add to it or copy it into the product itself.

    map i, k: s[i, k] = alpha * a[i, k]
    t = MatMul(s, b)                                  ->     map i, j: c[i, j] = beta * c[i, j]
    map i, j: c[i, j] = t[i, j] + beta * c[i, j]             c += alpha * MatMul(a, b)

What is added stays a map. BLAS would make the same pass for its beta, but would drop the NaNs of
`c` when that is zero. A chain that ends in a few vectors is multiplied from that end:

    t = MatMul(a, b);  y = MatMul(t, x)     ->     u = MatMul(b, x);  y = MatMul(a, u)
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from headrace.analysis import Dependences
from headrace.expr import (
    FALSE,
    FLOAT16,
    ONE,
    ZERO,
    Const,
    Expr,
    Load,
    Symbol,
    all_of,
    apply,
    is_op,
    linear_in,
    product,
    substitute,
    value_of,
)
from headrace.ir import Alloc, Container, For, Node, Tasklet, Window, effects, renest, unnest
from headrace.library import MatMul, Product
from headrace.transforms.base import Cursor, Refusal, Transformation

_LARGEST_SCALE = 1024


class ProductFolding(Transformation):
    candidates = Product

    def apply(self, cursor: Cursor) -> None:
        node = cursor.node
        assert isinstance(node, Product)
        if not node.scale.type.is_inexact or node.scale.type is FLOAT16:
            return
        if cursor.context.settings.strict:
            raise Refusal("it would round differently")
        if any(_rotate_chain(node, k, cursor) for k in range(2)) or node.is_fusible(
            cursor.context.thresholds
        ):
            return
        for k in range(len(node.factors)):
            if unscaled := _without_scaling(node, k, cursor):
                cursor.replace([unscaled], revisit=True)
                return
        if not node.accumulates:
            _fold_reader(node, cursor)


class _Statement(NamedTuple):
    """A nest of maps around one assignment, which visits each element of a transient once."""

    loops: list[For]
    tasklet: Tasklet
    element: Load

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset(loop.symbol for loop in self.loops)

    def moved(self, window: Window, to: Load) -> Window | None:
        """The elements `to` that go with a window of the transient, if they form a window."""
        lines = [linear_in(i, symbol) for i in to.operands for symbol in self.symbols]
        if any(i.loads for i in to.operands) or not all(
            line and self.symbols.isdisjoint(line[0].symbols) for line in lines
        ):
            return None

        def at(position: Sequence[Expr]) -> tuple[Expr, ...]:
            pairs = zip(self.element.operands, position, strict=True)
            values: Mapping[Symbol, Expr] = {i: x for i, x in pairs if isinstance(i, Symbol)}
            return tuple(substitute(i, values) for i in to.operands)

        origin = at([ZERO] * len(self.element.operands))
        steps = (tuple(x - y for x, y in zip(at(s), origin, strict=True)) for s in window.steps)
        first = Load(to.container, at(window.first.operands), to.type)
        return Window(first, tuple(steps), window.shape)


def _statement(node: Node, name: str, cursor: Cursor) -> _Statement | None:
    loops, body = unnest(node)
    if len(body) != 1 or not isinstance(tasklet := body[0], Tasklet) or tasklet.wcr:
        return None
    elements = {x for x in (tasklet.target, *tasklet.value.loads) if x.container == name}
    if len(elements) != 1 or tasklet.value.may_overflow:
        return None
    element, shape = elements.pop(), cursor.context.containers[name].shape
    ranges = {(i, ZERO, n) for i, n in zip(element.operands, shape, strict=True) if i is not ZERO}
    is_whole = ranges == {(loop.symbol, loop.start, loop.stop) for loop in loops} and all(
        n is ONE for i, n in zip(element.operands, shape, strict=True) if i is ZERO
    )
    is_once = len(loops) == sum(i is not ZERO for i in element.operands)
    return _Statement(loops, tasklet, element) if is_whole and is_once else None


def users_of(name: str, cursor: Cursor) -> list[int]:
    """Where a transient of this block is used; nowhere, if it is none or has another name."""
    is_local = any(isinstance(x, Alloc) and x.container.name == name for x in cursor.nodes)
    if not is_local or cursor.context.dependences.is_shared(name):
        return []
    return [k for k, node in enumerate(cursor.nodes) if effects(node).touches(name)]


def changes(nodes: Sequence[Node], windows: Sequence[Window], dependences: Dependences) -> bool:
    names = dependences.with_aliases(frozenset(window.container for window in windows))
    return any(not names.isdisjoint(effects(node).writes) for node in nodes)


def _overlaps_output(node: Product, dependences: Dependences) -> bool:
    reads = (factor.memlet(False) for factor in node.factors)
    return any(dependences.between([node.outputs[0].memlet(True)], reads))


def times(x: Expr, y: Expr) -> Expr:
    return y if value_of(x) == 1 else x if value_of(y) == 1 else apply("multiply", x, y)


def is_mild(scale: Expr) -> Expr:
    """Whether it is too near one to matter to the range of a product."""
    size = apply("absolute", scale)
    low, high = (Const(x, size.type) for x in (1 / _LARGEST_SCALE, _LARGEST_SCALE))
    return all_of((apply("less_equal", low, size), apply("less_equal", size, high)))


def _split(x: Expr, element: Load, symbols: frozenset[Symbol]) -> tuple[Expr, Expr | None] | None:
    """`x` as `scale * element + rest`, with one scale for all values of `symbols`."""
    if x is element:
        return Const(1, x.type), None
    places = [k for k, operand in enumerate(x.operands) if element in operand.loads]
    if len(places) != 1 or not is_op(x, "add", "subtract", "multiply", "negative"):
        return None
    if (found := _split(x.operands[place := places[0]], element, symbols)) is None:
        return None
    (scale, rest), other = found, x.operands[place - 1]
    if is_op(x, "multiply"):
        is_fixed = not other.loads and symbols.isdisjoint(other.symbols)
        return (times(other, scale), None) if is_fixed and rest is None else None
    if is_op(x, "negative") or (is_op(x, "subtract") and place):
        scale, rest = apply("negative", scale), None if rest is None else apply("negative", rest)
    elif is_op(x, "subtract"):
        other = apply("negative", other)
    if is_op(x, "negative"):
        return scale, rest
    return scale, other if rest is None else apply("add", rest, other)


def _without_scaling(node: Product, k: int, cursor: Cursor) -> Product | None:
    """The product with factor `k` read from the array that it is a multiple of."""
    factor, dependences = node.factors[k], cursor.context.dependences
    users = users_of(factor.container, cursor)
    if users[1:] != [cursor.index]:
        return None
    producer = _statement(cursor.nodes[users[0]], factor.container, cursor)
    if producer is None or len(loads := producer.tasklet.value.loads) != 1:
        return None
    (source,) = loads
    parts = _split(producer.tasklet.value, source, producer.symbols)
    if parts is None or parts[1] is not None or (window := producer.moved(factor, source)) is None:
        return None
    if value_of(parts[0]) == 1:
        return None  # A plain copy is there for the sake of its layout.
    if is_mild(parts[0]) is FALSE:
        return None  # GEMM would scale the sum, which may have overflowed by then.
    inputs: list[Window | Expr] = [*node.factors, times(parts[0], node.scale)]
    inputs[k] = window
    folded = replace(node, inputs=tuple(inputs))
    is_stale = changes(cursor.nodes[users[0] : cursor.index], [window], dependences)
    return None if is_stale or _overlaps_output(folded, dependences) else folded


def _fold_reader(node: Product, cursor: Cursor) -> None:
    (result,), dependences = node.outputs, cursor.context.dependences
    users = users_of(result.container, cursor)
    if users[:-1] != [cursor.index] or result.container in effects(cursor.nodes[users[1]]).writes:
        return
    reader = _statement(cursor.nodes[position := users[1]], result.container, cursor)
    if reader is None or not _is_whole(result, cursor):
        return
    target = reader.tasklet.target
    parts = _split(reader.tasklet.value, reader.element, reader.symbols)
    if parts is None or (output := reader.moved(result, target)) is None:
        return
    scale, rest = parts
    inputs: tuple[Window | Expr, ...] = (*node.factors, times(scale, node.scale))
    folded = replace(node, inputs=inputs, outputs=(output,), accumulates=rest is not None)
    if changes(cursor.nodes[cursor.index + 1 : position], node.factors, dependences):
        raise Refusal("a factor changes before the product is used")
    if _overlaps_output(folded, dependences):
        raise Refusal(f"{target.container} may overlap a factor")
    start = () if rest is None or rest is target else [replace(reader.tasklet, value=rest)]
    cursor.nodes[position : position + 1] = *(renest(reader.loops, start) if start else ()), folded
    cursor.replace([])


def _is_whole(window: Window, cursor: Cursor) -> bool:
    return product(window.shape) is cursor.context.containers[window.container].size


def _rotate_chain(node: Product, k: int, cursor: Cursor) -> bool:
    """If factor `k` is a product of matrices and the other is thin, multiplies that in first."""
    if not isinstance(node, MatMul) or len(node.outputs[0].shape) != 2:
        return False
    windows = (node.factors[k], node.factors[1 - k], node.outputs[0])
    matrix, thin, output = (x.transposed((k, 1 - k)) for x in windows)  # As if `k` were 0.
    context, users = cursor.context, users_of(matrix.container, cursor)
    width = value_of(thin.shape[1])
    small = cursor.context.thresholds.small_product
    if width is None or width > small or users[1:] != [cursor.index]:
        return False
    first = cursor.nodes[users[0]]
    if (
        not isinstance(first, MatMul)
        or first.is_fusible(cursor.context.thresholds)
        or thin.container == matrix.container
    ):
        return False
    if first.outputs[0] == matrix:
        left, right = first.factors
    elif first.outputs[0] == matrix.transposed((1, 0)):
        right, left = (x.transposed((1, 0)) for x in first.factors)
    else:
        return False
    if first.accumulates or any((value_of(n) or 2 * small) <= width for n in matrix.shape):
        return False
    name, shape = context.names.fresh(output.container), (right.shape[0], thin.shape[1])
    middle = context.containers[name] = Container(name, matrix.type, shape, (0, 1))
    inner = replace(first, inputs=(right, thin, first.scale), outputs=(middle.whole,))
    outer = replace(node, inputs=(left, middle.whole, node.scale), outputs=(output,))
    between = cursor.nodes[users[0] : cursor.index + 1]
    if changes(between, first.factors, context.dependences):
        return False
    cursor.remove_ahead(users[0])
    cursor.replace([Alloc(middle, source=node.source), inner, outer], revisit=True)
    return True
