"""Sums of products: `MatMul` and `Einsum`, and their expansions into maps."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from headrace.analysis.strides import stride_cost
from headrace.expr import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    ONE,
    OPS,
    ZERO,
    Const,
    Expr,
    Load,
    Symbol,
    apply,
    cast,
    index,
    product,
    value_of,
)
from headrace.ir import (
    Alloc,
    Block,
    Container,
    For,
    Library,
    Loop,
    Map,
    Memlet,
    Tasklet,
    Window,
    clone,
    nest,
)
from headrace.ir.thresholds import Thresholds
from headrace.library.expansions import Surroundings, Unsuitable, expansion

Labels: TypeAlias = tuple[int, ...]


class Roles(NamedTuple):
    """The labels of a product of two factors, by their part in a batch of matrix products."""

    batch: list[int]
    rows: list[int]
    columns: list[int]
    terms: list[int]


@dataclass(frozen=True, eq=False)
class Product(Library):
    """`outputs[0] = scale * sum(product of the factors)`, or if it `accumulates`, `+=`.

    The inputs are the factors and then the scale. All have the type of the output, which overlaps
    no factor. Axes with one label have one extent and move together. The sum is over the labels
    that the output lacks.
    """

    accumulates: bool = field(default=False, kw_only=True)

    @property
    def labels(self) -> tuple[Labels, ...]:
        """For each factor, and then for the output."""
        raise NotImplementedError

    @property
    def factors(self) -> tuple[Window, ...]:
        return tuple(x for x in self.inputs if isinstance(x, Window))

    @property
    def scale(self) -> Expr:
        assert isinstance(self.inputs[-1], Expr)
        return self.inputs[-1]

    @property
    def extents(self) -> dict[int, Expr]:
        """By label, without those of extent one."""
        pairs = zip(self.labels, self.factors + self.outputs, strict=True)
        found = {x: n for labels, w in pairs for x, n in zip(labels, w.shape, strict=True)}
        return {label: n for label, n in found.items() if n is not ONE}

    @property
    def roles(self) -> Roles:
        left, right = (
            {x for x, step in zip(labels, window.steps, strict=True) if set(step) - {ZERO}}
            for labels, window in zip(self.labels[:-1], self.factors, strict=True)
        )
        roles = Roles([], [], [], [])
        for label in self.extents:
            if label not in self.labels[-1]:
                roles.terms.append(label)
            elif (label in left) == (label in right):
                roles.batch.append(label)
            else:
                (roles.rows if label in left else roles.columns).append(label)
        return roles

    def is_fusible(self, thresholds: Thresholds) -> bool:
        """Whether it reuses too little data for a tuned kernel to beat plain maps."""
        if len(self.factors) != 2:
            return True
        m, n, k = (value_of(product(self.extents[x] for x in part)) for part in self.roles[1:])
        small = thresholds.small_product
        is_narrow = any(extent is not None and extent <= small for extent in (m, n))
        if k == 1 or m == n == 1 or (is_narrow and k is not None and k <= small):
            return True
        # Maps multiply complex numbers too slowly to keep up with memory.
        has_few_terms = k is not None and k <= thresholds.few_product_rows
        return (1 in (m, n) or has_few_terms) and self.scale.type.kind != "c"

    def elements(self, position: Mapping[int, Expr]) -> list[Load]:
        """Of each factor, and then of the output. A label that is not given is at zero."""
        pairs = zip(self.labels, self.factors + self.outputs, strict=True)
        return [window.at(*(position.get(x, ZERO) for x in labels)) for labels, window in pairs]


@dataclass(frozen=True, eq=False)
class MatMul(Product):
    """`c[..., i, j] = sum(a[..., i, k] * b[..., k, j])`. A vector has an extent of one."""

    @property
    def labels(self) -> tuple[Labels, ...]:
        *batch, i, j, k = range(len(self.outputs[0].shape) + 1)
        return (*batch, i, k), (*batch, k, j), (*batch, i, j)


@dataclass(frozen=True, eq=False)
class Einsum(Product):
    subscripts: tuple[Labels, ...]

    @property
    def labels(self) -> tuple[Labels, ...]:
        return self.subscripts


@expansion(Product, "fusible")
def fusible(node: Product, at: Surroundings) -> Block:
    """The portable form, but only where it is as fast as any other."""
    if at.strict:
        raise Unsuitable("a strict program calls what NumPy would")
    if not (node.is_fusible(at.machine.thresholds) or _updates_few_rows(node, at)):
        raise Unsuitable("it is a product of matrices that are not known to be small")
    return portable(node, at)


def _updates_few_rows(node: Product, at: Surroundings) -> bool:
    """Whether it adds up a few dense rows over several axes, which seldom merge for BLAS."""

    def dense(labels: Labels, window: Window) -> set[int]:
        strides = window.strides(at.containers[window.container])
        return {x for x, stride in zip(labels, strides, strict=True) if stride is ONE}

    def are_few(labels: list[int]) -> bool:
        few = at.machine.thresholds.few_product_rows
        return (value_of(product(node.extents[x] for x in labels)) or few + 1) <= few

    _, rows, columns, terms = node.roles
    if len(terms) < 2 or node.scale.type not in (FLOAT32, FLOAT64):
        return False
    left, right, output = map(dense, node.labels, node.factors + node.outputs)
    sides = (rows, right & {*columns}), (columns, left & {*rows})
    return any(are_few(few) and along & output for few, along in sides)


@expansion(Product, "portable")
def portable(node: Product, at: Surroundings) -> Block:
    return _Maps(node, at).nodes()


class _Maps:
    def __init__(self, node: Product, at: Surroundings) -> None:
        self.node, self.at, self.extents = node, at, node.extents
        self.symbols: dict[int, Symbol] = dict(
            zip(self.extents, at.names.indices(len(self.extents)), strict=True)
        )
        self.target = node.elements(self.symbols)[-1]
        # As in NumPy, half precision is accumulated in single.
        self.type = FLOAT32 if self.target.type is FLOAT16 else self.target.type
        names = ("logical_or", "logical_and") if self.type is BOOL else ("add", "multiply")
        self.add, self.multiply = (OPS[name] for name in names)
        self.zero = Const(0, self.type)

    def nodes(self) -> Block:
        node, source, target = self.node, self.node.source, self.target
        accesses = [Memlet.of(x, x is target) for x in node.elements(self.symbols)]
        order = sorted(
            self.extents, key=lambda x: -stride_cost(accesses, self.symbols[x], self.at.containers)
        )
        kept = [x for x in order if x in node.labels[-1]]
        summed = [x for x in order if x not in kept]
        count = value_of(product(self.extents[x] for x in summed))
        if count is not None and count <= self.at.machine.thresholds.small_product:
            return self.over(kept, self.store(self.unrolled(summed)))
        term = functools.reduce(self.times, self.factors(self.symbols))
        if order[-1] in kept and self.type is target.type:
            outer = order[: order.index(summed[0])]
            inner = order[len(outer) :]
            clear = self.over([x for x in inner if x in kept], self.store(self.zero))
            update = Tasklet(target, self.scaled(term), self.add, source=source)
            start = () if node.accumulates else clone(clear, self.at.names, {})
            are_parts_long = any(value_of(self.extents[x]) is None for x in summed[1:])
            if are_parts_long and self.type.is_inexact and not self.at.strict:
                return self.over(outer, (*start, *self.in_parts(inner, term)))
            return self.over(outer, (*start, *self.over(inner, (update,))))
        total = Container(self.at.names.fresh("total"), self.type)
        body = (
            Alloc(total, source=source),
            Tasklet(total.at(), self.zero, source=source),
            *self.over(summed, (Tasklet(total.at(), term, self.add, source=source),)),
            *self.store(total.at()),
        )
        return self.over(kept, body)

    def in_parts(self, labels: Sequence[int], term: Expr) -> Block:
        """Each step of the first label has a sum of its own, so that errors grow slowly."""
        source, names = self.node.source, self.at.names
        kept = [x for x in labels if x in self.node.labels[-1]]
        shape = tuple(self.extents[x] for x in kept)
        part = Container(names.fresh("part"), self.type, shape, (*range(len(kept)),))
        element = part.at(*(self.symbols[x] for x in kept))
        steps = (
            self.over(kept, (Tasklet(element, self.zero, source=source),)),
            self.over(labels[1:], (Tasklet(element, term, self.add, source=source),)),
            self.over(kept, (Tasklet(self.target, self.scaled(element), self.add, source=source),)),
        )
        body = (node for step in steps for node in clone(step, names, {}))
        return self.over(labels[:1], (Alloc(part, source=source), *body))

    def over(self, labels: Sequence[int], body: Block) -> Block:
        for label in reversed(labels):
            is_sum = label not in self.node.labels[-1]
            kind: type[For] = Loop if is_sum and self.at.strict and self.type.is_inexact else Map
            symbol, extent = self.symbols[label], self.extents[label]
            body = nest([symbol], [extent], body, self.node.source, kind=kind)
        return body

    def factors(self, position: Mapping[int, Expr]) -> list[Expr]:
        return [cast(x, self.type) for x in self.node.elements(position)[:-1]]

    def times(self, x: Expr, y: Expr) -> Expr:
        return apply(self.multiply, x, y)

    def unrolled(self, summed: Sequence[int]) -> Expr:
        has_fma = self.at.machine.has_fma and self.type in (FLOAT32, FLOAT64) and not self.at.strict
        total: Expr = self.zero  # Even one term is added to it, which turns -0.0 into 0.0.
        for point in itertools.product(*(range(value_of(self.extents[x])) for x in summed)):
            fixed = dict(zip(summed, map(index, point), strict=True))
            *others, last = factors = self.factors({**self.symbols, **fixed})
            if has_fma and others:
                total = apply("fma", functools.reduce(self.times, others), last, total)
            else:
                total = apply(self.add, total, functools.reduce(self.times, factors))
        return total

    def scaled(self, x: Expr) -> Expr:
        scale = self.node.scale
        return x if x is self.zero or value_of(scale) == 1 else self.times(cast(scale, x.type), x)

    def store(self, total: Expr) -> Block:
        value = cast(self.scaled(total), self.target.type)
        value = apply(self.add, self.target, value) if self.node.accumulates else value
        return (Tasklet(self.target, value, source=self.node.source),)
