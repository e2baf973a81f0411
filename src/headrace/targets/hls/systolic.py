"""A product of matrices on a systolic array: a line of elements, each with a row of a tile.

For each term of the sum, a column of the left factor and a row of the right pass down the line. An
element keeps its own number of the column, and adds its product with each word of the row to
another word of its results, so an addition has a row's time to finish. The tile leaves by the line.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from headrace.expr import (
    ZERO,
    Expr,
    Load,
    Symbol,
    all_of,
    apply,
    equal,
    less,
    minimum,
    replacing,
    substitute,
)
from headrace.ir import Container, For, stem
from headrace.targets.hls.circuit import Body, Circuit
from headrace.targets.hls.movers import move_row
from headrace.targets.hls.nodes import Pipelined, Stream
from headrace.targets.hls.reductions import LATENCY, finish_row
from headrace.targets.hls.stages import Stage
from headrace.transforms.core.base import Context
from headrace.transforms.primitives.splitting import ceiling

_WORDS = LATENCY  # In a row of a tile.


class Product(NamedTuple):
    """A stage whose term is a formula in `left`, which has no column, and `right`, with no row."""

    stage: Stage
    rows: For
    columns: For
    terms: For
    left: Expr
    right: Load


class _Links(NamedTuple):
    """What passes from one element to the next."""

    left: Stream | None
    right: Stream | None
    results: Stream | None


def product_of(stage: Stage) -> Product | None:
    summed = [x for x in stage.loops if x.symbol not in stage.kept]
    kept = [x for x in stage.loops if x.symbol in stage.kept]
    if stage.stores or len(stage.updates) != 1 or len(summed) != 1 or len(kept) < 2:
        return None
    term, columns, own = stage.updates[0].term, kept[-1], {x.symbol for x in stage.loops}
    rights = [x for x in term.loads if columns.symbol in x.symbols]
    lefts = [x for x in dict.fromkeys(_parts_without(term, columns.symbol)) if x.symbols & own]
    if len(rights) != 1 or len(lefts) != 1 or summed[0].symbol not in rights[0].symbols:
        return None
    rows = [x for x in kept if x.symbol in lefts[0].symbols - rights[0].symbols]
    rest = replacing({x: Symbol("%part", x.type) for x in lefts + rights})(term)
    if not rows or rest.symbols & own or any(x.operands for x in rest.loads):
        return None
    return Product(stage, rows[-1], columns, summed[0], lefts[0], rights[0])


def _parts_without(x: Expr, symbol: Symbol) -> Iterator[Expr]:
    if symbol not in x.symbols:
        yield x
    elif not isinstance(x, Load):
        for operand in x.operands:
            yield from _parts_without(operand, symbol)


def systolic(product: Product, context: Context) -> Circuit:
    array = _Array(product, Circuit(context, product.stage.node.source))
    links = _Links(array.feed_left(), array.feed_right(), None)
    for place in range(array.height):
        links = array.multiply(place, links)
    assert links.results is not None
    array.finish(links.results)
    array.circuit.features["SystolicArray", product.stage.node.source] = None
    return array.circuit


class _Array:
    def __init__(self, product: Product, circuit: Circuit) -> None:
        self.product, self.circuit, self.update = product, circuit, product.stage.updates[0]
        self.lanes = circuit.lanes([product.right.type, self.update.target.type])
        self.width = self.lanes * _WORDS  # Of a tile.
        # A column of the left factor passes down the line in the time of one row.
        self.height = min(circuit.context.thresholds.systolic_elements, _WORDS)
        self.depth = circuit.given("terms", product.terms.extent)

    @contextmanager
    def tiles(self, body: Body) -> Iterator[dict[Symbol, Expr]]:
        """Loops over the batch and the tiles, and gives the first point of each."""
        steps = {self.product.rows.symbol: self.height, self.product.columns.symbol: self.width}
        with ExitStack() as loops:
            first = {}
            for x in self.product.stage.loops:
                if x is not self.product.terms:
                    step = steps.get(x.symbol, 1)
                    count = self.circuit.given("tiles", ceiling(x.extent, step))
                    first[x.symbol] = x.start + loops.enter_context(body.loop("tile", count)) * step
            yield first

    def feed_left(self) -> Stream:
        """Reads a block of the tile's rows along the rows, and sends it by columns."""
        _, rows, _, terms, left, _ = self.product
        at_once = self.circuit.context.thresholds.systolic_terms
        size = self.height * at_once
        stream = self.circuit.stream("left", left.type, 1, size)  # It lasts while the next is read.
        with self.circuit.element("feed_left") as body, self.tiles(body) as first:
            block = body.ram("block", left.type, size, 1)
            with body.loop("part", ceiling(self.depth, at_once)) as part:
                done = part * at_once
                count = body.let("count", minimum(self.depth - done, at_once))
                height = body.let("height", minimum(rows.stop - first[rows.symbol], self.height))
                with body.loop("row", height) as row, body.loop("k", count, Pipelined) as k:
                    point = {
                        rows.symbol: first[rows.symbol] + row,
                        terms.symbol: terms.start + done + k,
                    }
                    value = substitute(self.circuit.by_value(left), first | point)
                    body.set(block.at(row * at_once + k, ZERO), value)
                with body.loop("k", count) as k, body.loop("row", self.height, Pipelined) as row:
                    body.send(stream, block.at(minimum(row, height - 1) * at_once + k, ZERO))
        return stream

    def feed_right(self) -> Stream:
        _, _, columns, terms, _, right = self.product
        stream = self.circuit.stream("right", right.type, self.lanes)
        with (
            self.circuit.element(f"read_{stem(right.container)}") as body,
            self.tiles(body) as first,
        ):
            start, lane = first[columns.symbol], body.names.symbol("lane")
            with body.loop("k", self.depth) as k:
                point = {columns.symbol: start + lane, terms.symbol: terms.start + k}
                element = substitute(right, first | point)
                assert isinstance(element, Load)
                lanes = ZERO, minimum(columns.stop - start, self.width)
                move_row(body, element, lane, lanes, ZERO + _WORDS, stream)
        return stream

    def multiply(self, number: int, before: _Links) -> _Links:
        circuit, (left, right, earlier), type = self.circuit, before, self.update.target.type
        assert left is not None and right is not None
        onward = [
            circuit.stream(x.name, x.type, x.lanes)
            for x in (left, right)
            if number < self.height - 1
        ]
        results, place = (
            circuit.stream("results", type, self.lanes),
            circuit.context.names.symbol("place"),
        )
        with circuit.element("multiply", {place: number}) as body:
            sums = body.ram("sums", type, _WORDS, self.lanes, _WORDS)
            own, passing, row = body.word(left), body.word(left), body.word(right)
            with self.tiles(body):
                with body.loop("n", _WORDS, Pipelined) as n, body.lanes(self.lanes) as lane:
                    body.set(sums.at(n, lane), self.update.identity)
                with body.loop("k", self.depth), body.loop("n", _WORDS, Pipelined) as n:
                    with body.when(less(n, self.height - place)):
                        body.receive(left, passing.at(ZERO))
                    with body.when(equal(n, 0)):
                        body.set(own.at(ZERO), passing.at(ZERO))
                    body.receive(right, row.at(ZERO))
                    if onward:
                        with body.when(all_of([less(0, n), less(n, self.height - place)])):
                            body.send(onward[0], passing.at(ZERO))
                        body.send(onward[1], row.at(ZERO))
                    self._add(body, sums, n, own, row)
                if earlier:
                    with body.loop("n", place * _WORDS, Pipelined):
                        body.receive(earlier, word := body.word(earlier).at(ZERO))
                        body.send(results, word)
                with body.loop("n", _WORDS, Pipelined) as n:
                    body.send(results, sums.at(n, ZERO))
        return _Links(onward[0], onward[1], results) if onward else _Links(None, None, results)

    def _add(self, body: Body, sums: Container, n: Expr, own: Container, row: Container) -> None:
        with body.lanes(self.lanes) as lane:
            factors = {self.product.left: own.at(ZERO), self.product.right: row.at(lane)}
            term = self.circuit.by_value(replacing(dict(factors))(self.update.term))
            body.set(sums.at(n, lane), apply(self.update.op, sums.at(n, lane), term))

    def finish(self, results: Stream) -> None:
        stage, rows, columns = self.product[:3]
        with self.circuit.element("finish") as body, self.tiles(body) as first:
            column = body.names.symbol("column")
            with body.loop("row", self.height) as row:
                point = first | {
                    x.symbol: first[x.symbol] + y for x, y in ((rows, row), (columns, column))
                }
                is_inside = all_of(less(point[x.symbol], x.stop) for x in (rows, columns))
                finish_row(body, stage, [results], (column, ZERO + self.width), is_inside, point)
