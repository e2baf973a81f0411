"""Saves whole matrix products, by multiplying chains in another order and sharing their parts.

                              if a, b and x are far from overflow and underflow:
t = MatMul(a, b)                u = MatMul(b, x);  y = MatMul(a, u)
y = MatMul(t, x)      ->      else:
                                t = MatMul(a, b);  y = MatMul(t, x)
"""

from dataclasses import replace

from headrace.expr import OPS, TRUE, Const, Expr, any_of, apply, regrouped, value_of
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    Graph,
    Tasklet,
    Window,
    nest,
    walk,
    with_blocks,
)
from headrace.library import MatMul
from headrace.library.ranges import RangeTest
from headrace.transforms.core.base import Context, Cursor, Settings
from headrace.transforms.core.plan import Note
from headrace.transforms.products.chains import Chain, Matrix, chains_in, is_large_product
from headrace.transforms.products.demand import ProductDemand
from headrace.transforms.products.ordering import cheaper_orders, from_thin_end
from headrace.transforms.products.sharing import Sharing, shared_among


def regroup_products(graph: Graph, settings: Settings) -> Graph:
    thresholds = settings.machine.thresholds
    if settings.strict or not any(is_large_product(x, thresholds) for x in walk(graph.body)):
        return graph
    while (smaller := ProductDemand()(graph, settings)).body != graph.body:
        graph = smaller  # Its factors may be products, of which less is read now.
    return replace(graph, body=_regrouped(graph.body, Context(graph, settings)))


def _regrouped(block: Block, context: Context) -> Block:
    block = tuple(with_blocks(x, (_regrouped(y, context) for y in x.blocks)) for x in block)
    chains = {x.position: x for x in chains_in(Cursor(context, block, ()))}
    if not chains:
        return block
    sharing, plans = Sharing(context.dependences), dict[Chain, Matrix]()
    for position, node in enumerate(block):
        if chain := chains.get(position):
            thin = from_thin_end(chain.written, context.thresholds)
            plans[chain] = thin or sharing.value(chain.written)
        sharing.pass_over(node)
    shared, places = shared_among(plans.values()), [Block((x,)) for x in block]
    for chain, plan in plans.items():
        positions = chain.positions
        written = tuple(block[k] for k in positions)
        is_settled = from_thin_end(plan, context.thresholds) is plan
        orders = [] if is_settled else cheaper_orders(plan, shared)
        if new := _Rewrite(chain, shared, context).nodes(plan, orders, written):
            context.settings.notes.append(Note("ProductRegrouping", chain.last.source, None))
            for k in positions:
                places[k] = new if k == chain.position else ()
    return tuple(node for place in places for node in place)


def _is_grouped_alike(one: Matrix, other: Matrix) -> bool:
    pairs = zip(one.halves, other.halves, strict=False)
    return len(one.halves) == len(other.halves) and all(_is_grouped_alike(*x) for x in pairs)


class _Rewrite:
    def __init__(self, chain: Chain, shared: set[Matrix], context: Context) -> None:
        self.chain, self.shared, self.names = chain, shared, context.names
        self.source, self.one = chain.last.source, Const(1, chain.last.scale.type)

    def nodes(self, plan: Matrix, orders: list[tuple[Expr, Matrix]], written: Block) -> Block:
        """What takes the place of the chain; nothing, if it is best as it is."""
        is_shared = self._uses_shared(plan)
        is_regrouped = not _is_grouped_alike(plan, self.chain.written)
        if not (is_shared or is_regrouped or orders):
            return ()
        first = self._shared_parts(plan)  # Later chains need them, whatever this one's test says.
        if not (is_regrouped or orders or any(value_of(x) != -1 for x in self.chain.scales)):
            return *first, *self._finished(plan)
        wanted = TRUE if is_shared or is_regrouped else any_of(pays for pays, _ in orders)
        fast = self._finished(plan if wanted is TRUE else orders.pop(0)[1])
        for is_best, order in orders:
            fast = (Branch(is_best, self._finished(order), fast, source=self.source),)
        test, in_range = self._test().result(wanted)
        return *first, *test, Branch(in_range, fast, written, source=self.source)

    def _test(self) -> RangeTest:
        test = RangeTest(self.names, self.source)
        windows = [x.window for x in self.chain.written.leaves() if x.window]
        factors = [*map(test.of_window, windows), *map(test.of, self.chain.scales)]
        test.require(factors, [x.shape[-1] for x in windows[:-1]])
        return test

    def _uses_shared(self, matrix: Matrix) -> bool:
        return matrix in self.shared or any(map(self._uses_shared, matrix.halves))

    def _shared_parts(self, matrix: Matrix) -> Block:
        if matrix.window:
            return ()
        block = tuple(node for half in matrix.halves for node in self._shared_parts(half))
        if matrix in self.shared:
            own, matrix.window = self._stored(matrix)
            block += own
        return block

    def _stored(self, matrix: Matrix) -> tuple[Block, Window]:
        if matrix.window:
            return (), matrix.window
        axes = tuple(range(len(matrix.shape)))
        own = Container(self.names.fresh("product"), self.one.type, matrix.shape, axes)
        nodes = self._multiplied(matrix, self.one, own.whole, accumulates=False)
        return (Alloc(own, source=self.source), *nodes), own.whole

    def _multiplied(self, matrix: Matrix, scale: Expr, output: Window, accumulates: bool) -> Block:
        (before, left), (after, right) = map(self._stored, matrix.halves)
        assert isinstance(matrix.link, MatMul)
        inputs: tuple[Window | Expr, ...] = (left, right, scale)
        last = replace(matrix.link, inputs=inputs, outputs=(output,), accumulates=accumulates)
        return *before, *after, last

    def _finished(self, matrix: Matrix) -> Block:
        last, scale = self.chain.last, regrouped(OPS["multiply"], self.chain.scales or [self.one])
        (output,) = last.outputs
        if matrix.window is None:
            return self._multiplied(matrix, scale, output, last.accumulates)
        symbols = self.names.indices(len(output.shape))
        target = output.at(*symbols)
        value: Expr = matrix.window.at(*symbols)
        if scale is not self.one:
            is_sign = value_of(scale) == -1
            value = apply("negative", value) if is_sign else apply("multiply", scale, value)
        value = apply("add", target, value) if last.accumulates else value
        store = Tasklet(target, value, source=self.source)
        return nest(symbols, output.shape, [store], self.source)
