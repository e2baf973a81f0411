"""Moves a map with unit stride inside the strided loops of its body, a strip at a time.

    map j:                                  map strip:
      s = 0                                   map j in strip: s[j] = 0
      loop i: s += a[i, j]          ->        loop i:
      b[j] = s                                  map j in strip: s[j] += a[i, j]
                                              map j in strip: b[j] = s[j]

The recurrences of neighbouring columns then run side by side in vectors.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from headrace.analysis.conflicts import orders_a_sum
from headrace.analysis.strides import FAR, UNIT, stride_class
from headrace.expr import (
    ZERO,
    Expr,
    Load,
    Symbol,
    bottom_up,
    floor_divide,
    index,
    minimum,
)
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    For,
    Let,
    Map,
    Node,
    Tasklet,
    block_memlets,
    clone,
    effects,
    rewrite_block,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation


class MapIntoLoop(Transformation):
    candidates = Map
    _suits_streams = False
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if context.settings.machine.is_gpu:  # Its threads are side by side as they are.
            return
        inner = [node for node in walk(loop.body) if isinstance(node, For)]
        leaves = [x for x in inner if not any(isinstance(y, For) for y in walk(x.body))]
        if not leaves or not all(_is_better_inside(loop, leaf, context) for leaf in leaves):
            return
        if orders_a_sum(loop, loop):
            raise Refusal("the terms of a sum would come in another order")
        for node in walk(loop.body):
            has_loops = isinstance(node, Branch) and any(isinstance(x, For) for x in walk((node,)))
            if has_loops or not isinstance(node, For | Tasklet | Let | Alloc | Branch):
                raise Refusal("its body is more than loops and arithmetic")
        known = effects(loop).symbols | {node.symbol for node in inner}
        allocations = [node.container for node in walk(loop.body) if isinstance(node, Alloc)]
        sizes = [x for node in inner for x in (node.start, node.stop)]
        if not all(x.symbols <= known for x in sizes + [n for c in allocations for n in c.shape]):
            raise Refusal("the ranges of its loops differ from one iteration to the next")
        cursor.replace([_Strips(loop, context).outer()])


def _is_better_inside(loop: Map, leaf: For, context: Context) -> bool:
    accesses = [x for x in block_memlets(leaf.body) if x.container in context.containers]

    def classes(symbol: Symbol) -> set[int]:
        return {stride_class(x, symbol, context.containers[x.container]) for x in accesses}

    own = classes(loop.symbol)
    return UNIT in own and max(own) == UNIT and max(classes(leaf.symbol)) >= FAR


class _Strips:
    def __init__(self, loop: Map, context: Context) -> None:
        self.loop, self.names, self.containers = loop, context.names, context.containers
        self.strip, self.width = context.names.symbol("strip"), context.thresholds.strip
        self.start = loop.start + self.strip * self.width
        self.lane = loop.symbol - self.start
        self.widened: dict[str, Container] = {}

    def outer(self) -> Map:
        count = floor_divide(self.loop.extent + self.width - 1, self.width)
        body = tuple(self._distributed(self.loop.body))
        return Map(self.strip, ZERO, count, body, source=self.loop.source)

    def _widen(self, old: Container) -> Container:
        """A copy of a private value for each lane."""
        shape, order = (*old.shape, index(self.width)), (*old.order, len(old.shape))
        new = Container(self.names.fresh(old.name), old.type, shape, order)
        self.widened[old.name] = self.containers[new.name] = new
        return new

    def _in_lanes(self, x: Expr) -> Expr:
        if isinstance(x, Load) and x.container in self.widened:
            return self.widened[x.container].at(*x.operands, self.lane)
        return (
            self.widened[x.name].at(self.lane)
            if isinstance(x, Symbol) and x.name in self.widened
            else x
        )

    def _distributed(self, block: Block) -> Iterator[Node]:
        runs = [list(run) for _, run in itertools.groupby(block, lambda x: isinstance(x, For))]
        for number, run in enumerate(runs):
            if isinstance(run[0], For):
                for node in run:
                    assert isinstance(node, For)
                    yield replace(node, body=tuple(self._distributed(node.body)))
                continue
            later = [effects(node) for other in runs[number + 1 :] for node in other]
            body: list[Node] = []
            for node in run:
                if isinstance(node, Alloc) and any(x.touches(node.container.name) for x in later):
                    yield replace(node, container=self._widen(node.container))
                elif isinstance(node, Let) and any(node.symbol in x.symbols for x in later):
                    scalar = Container(node.symbol.name, node.symbol.type)
                    yield Alloc(self._widen(scalar), source=node.source)
                    body.append(Tasklet(scalar.at(), node.value, source=node.source))
                else:
                    body.append(node)
            stop = minimum(self.start + self.width, self.loop.stop)
            lanes = replace(
                self.loop,
                start=self.start,
                stop=stop,
                body=rewrite_block(body, bottom_up(self._in_lanes)),
            )
            yield from clone((lanes,) if body else (), self.names, {})
