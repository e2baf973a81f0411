"""Turns each equation into a statement: its loops, its conditions, and what it does at a point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from headrace.expr import (
    TRUE,
    Expr,
    Load,
    Symbol,
    Type,
    all_of,
    apply,
    cast,
    equal,
    floor_divide,
    index,
    maximum,
    minimum,
    remainder,
    type_of,
)
from headrace.fd import corners
from headrace.fd.dimensions import HERE, ConditionalDimension, Dimension, SubDimension
from headrace.fd.equations import Eq, Inc
from headrace.fd.expressions import Leaf, accesses_in
from headrace.fd.fields import Constant, Function
from headrace.fd.grid import Grid
from headrace.fd.inputs import TIME, Inputs
from headrace.fd.placement import placed
from headrace.fd.sparse import Injection, Interpolation
from headrace.fd.values import Values
from headrace.ir import Axis, Block, Branch, Container, Loop, Tasklet

Equation = Eq | Injection | Interpolation


@dataclass(frozen=True, eq=False)
class Statement:
    is_timed: bool
    gate: Expr  # A condition that holds or fails for all its points.
    loops: tuple[Loop, ...]  # Those inside the time loop, with empty bodies.
    body: Block

    def axes(self, depth: int = 0) -> tuple[Axis, ...]:
        return tuple(Axis(loop.symbol, loop.start, loop.stop) for loop in self.loops[depth:])


@dataclass(frozen=True)
class Temporary:
    """A symbol that an equation assigns to: a transient over that equation's loops."""

    container: Container
    dimensions: tuple[Dimension, ...]
    element: Load
    is_timed: bool


class Lowering:
    def __init__(self, inputs: Inputs, equations: Sequence[Equation]) -> None:
        self.inputs = inputs
        self.temporaries: dict[Any, Temporary] = {}
        fields = [x.function for y in equations for x in accesses_in(sympy.Tuple(y.lhs, y.rhs))]
        self._grids = [*dict.fromkeys(field.grid for field in fields if field.grid)]

    def statement(self, equation: Equation) -> Statement:
        parts, dimensions = self._parts(equation)
        accesses = list(accesses_in(parts))
        fields = [*dict.fromkeys(access.function for access in accesses)]
        points = getattr(equation, "points", None)
        grid = _common_grid([*fields, *([] if points is None else [points])], equation)
        subdomain = getattr(equation, "subdomain", None)
        grid = grid or getattr(subdomain, "grid", None) or next(iter(self._grids), None)
        values = Values(
            self.inputs, _working_type(fields, parts), self._known(grid), equation.source
        )
        values.meanings |= {symbol: x.element for symbol, x in self.temporaries.items()}
        cuts = subdomain.cuts(grid) if subdomain and grid else {}
        conditionals = [d for d in dimensions if isinstance(d, ConditionalDimension)]
        # A snapshot visits only the points that it keeps, which makes its loops parallel.
        is_snapshot = any(d.is_Time and d.factor for d in conditionals)
        is_snapshot &= isinstance(equation.lhs, Leaf) and not parts.has(*self.temporaries)
        strides = {d.parent: d.factor for d in conditionals if d.factor and is_snapshot}
        loops = self._loops(values, dimensions, accesses, grid, cuts, strides, points is not None)
        is_timed = any(d.root.is_Time for d in dimensions)
        gates: list[Expr] = []

        def at_point(store: corners.Store) -> Block:
            tests = [test for d in conditionals for test in _tests(values, d)]
            tested, values.prefix = values.prefix, []
            places = (x for key, x in values.meanings.items() if isinstance(key, Dimension))
            varying = {symbol for x in places for symbol in x.symbols} - {TIME}
            gates.extend(x for x in tests if not (x.loads or x.symbols & varying))
            values.is_conditional = any(d.condition is not None for d in conditionals)
            values.facts.assume(all_of(tests))
            body = store(self._right_side(values, equation))
            inner = all_of(x for x in tests if x not in gates)
            body = (*values.prefix, *body)
            return *tested, *(
                body if inner is TRUE else [Branch(inner, body, source=values.source)]
            )

        if isinstance(equation, Eq):
            body = at_point(lambda value: self._stored(values, equation, value, dimensions, loops))
        else:
            body = corners.around_point(values, equation, at_point)
        return Statement(is_timed, all_of(gates), tuple(loops.values()), body)

    def _parts(self, equation: Equation) -> tuple[Any, list[Dimension]]:
        """All its expressions, conditions included, and their dimensions in the order of loops."""
        points = getattr(equation, "points", None)
        parts = [equation.lhs, equation.rhs, *([] if points is None else [points.args[-1]])]
        order = list(equation.implicit_dims)
        for part in parts:  # It grows by the conditions that it brings.
            accesses = sorted(accesses_in(part), key=lambda x: -len(x.args))
            rows = [[d for i in x.args for d in _dimensions_in(i)] for x in accesses]
            for symbol in sorted(part.free_symbols & self.temporaries.keys(), key=str):
                rows += [list(self.temporaries[symbol].dimensions)] * (part is not equation.lhs)
            for row in (*rows, _dimensions_in(part)):
                _merge(order, row)
            for d in list(order):
                for member in _family(d):
                    order += [member] * (member not in order)
                    if (test := member.condition) is not None:
                        parts += [test] * (test not in parts)
        return sympy.Tuple(*parts), order

    def _known(self, grid: Grid | None) -> dict[Any, Any]:
        spacings = {
            x: h
            for x, h in (grid.spacing_map if grid else {}).items()
            if x.is_Symbol and not isinstance(x, Constant)  # That has a value of its own.
        }
        self.inputs.spacings |= {x.name for x in spacings.keys() - self.inputs.substitutions.keys()}
        fixed = {x: h for x, h in spacings.items() if x.name not in self.inputs.overridden}
        return {x: sympy.Float(float(h), 17) for x, h in fixed.items()} | dict(
            self.inputs.substitutions
        )

    def _loops(
        self,
        values: Values,
        dimensions: Sequence[Dimension],
        accesses: Sequence[Leaf],
        grid: Grid | None,
        cuts: dict[Dimension, SubDimension],
        strides: dict[Dimension, int],
        is_sparse: bool,
    ) -> dict[Dimension, Loop]:
        loops = {}
        on_grid = [d.root for d in grid.dimensions] if grid else []
        roots = dict.fromkeys(d.root for d in dimensions)
        for root in (*roots, *(d for d in on_grid if d not in roots)):
            if root.is_Time:
                ends: Sequence[Expr] = self.inputs.time_bounds
                values.meanings[root] = TIME
            else:
                extent = _extent(root, accesses, grid)
                ends = self.inputs.bounds(root, extent)
            values.meanings |= dict(zip((root.symbolic_min, root.symbolic_max), ends, strict=True))
            if root.is_Time or (is_sparse and root in on_grid):
                continue
            # A dimension and each subdimension of it have a loop of their own.
            own = {cuts.get(d, d) for d in map(_looped, dimensions) if d.root == root}
            whole = cuts.get(root, root)
            for k, d in enumerate(sorted(own, key=lambda d: (d != whole, d.name))):
                start, stop = _cut(d, ends[0], ends[1] + 1, extent)
                symbol = Symbol(f"%{root.name}{k or ''}")
                stride = strides.get(root if d == whole else d, 1)
                start, stop = (floor_divide(x + stride - 1, stride) for x in (start, stop))
                values.meanings[d] = stride * symbol
                values.meanings.setdefault(root, stride * symbol)
                loops[d] = Loop(symbol, start, stop, (), source=values.source)
        for guard in self.inputs.guards:
            values.facts.assume(guard)
        for loop in loops.values():
            values.facts.enter(loop)
        return loops

    def _right_side(self, values: Values, equation: Equation) -> Expr:
        rhs = placed(equation.rhs, equation.lhs)
        is_whole = (
            isinstance(equation.lhs, Leaf) and np.dtype(equation.lhs.function.dtype).kind in "iu"
        )
        whole = values.integer(rhs, HERE) if is_whole and isinstance(equation, Eq) else None
        return values.real(rhs, HERE) if whole is None else whole

    def _stored(
        self,
        values: Values,
        equation: Eq,
        value: Expr,
        dimensions: Sequence[Dimension],
        loops: dict[Dimension, Loop],
    ) -> Block:
        lhs: Any = equation.lhs
        if isinstance(lhs, Leaf) and len(found := lhs.elements()) == 1:
            target = values.element(lhs.function, found[0][1], HERE)
        elif lhs.is_Symbol and not isinstance(lhs, Constant | Dimension):
            if lhs not in self.temporaries:
                if isinstance(equation, Inc) or sympy.Tuple(equation.rhs).has(lhs):
                    raise ValueError(f"{lhs} is updated before an equation has given it a value")
                self.temporaries[lhs] = self._temporary(lhs, value.type, dimensions, loops)
            target = self.temporaries[lhs].element
        else:
            raise TypeError(f"the left side of an equation must be a field at a point, not {lhs}")
        if isinstance(equation, Inc):
            value = apply("add", cast(target, value.type), value)
        return (Tasklet(target, cast(value, target.type), source=values.source),)

    def _temporary(
        self, symbol: Any, type: Type, dimensions: Sequence[Dimension], loops: dict[Dimension, Loop]
    ) -> Temporary:
        shape = tuple(index(self.inputs.extents[d.root.name]) for d in loops)
        name = self.inputs.names.fresh(symbol.name)
        container = Container(name, type, shape, tuple(range(len(shape))))
        element = container.at(*(loop.symbol for loop in loops.values()))
        looped = tuple(dict.fromkeys(map(_looped, dimensions)))
        return Temporary(container, looped, element, any(d.is_Time for d in looped))


def _dimensions_in(x: Any) -> list[Dimension]:
    return sorted(x.atoms(Dimension), key=lambda d: d.root.name)


def _family(dimension: Dimension) -> Iterator[Dimension]:
    yield dimension
    if hasattr(dimension, "parent") and not isinstance(dimension, SubDimension):
        yield from _family(dimension.parent)


def _looped(dimension: Dimension) -> Dimension:
    """The dimension or subdimension whose loop moves this one."""
    return [*_family(dimension)][-1]


def _merge(order: list[Dimension], row: Sequence[Dimension]) -> None:
    """Adds the new dimensions of `row`, each before those that follow it there."""
    for k, dimension in enumerate(row):
        if dimension not in order:
            later = {d.root for d in row[k + 1 :]}
            place = next((n for n, d in enumerate(order) if d.root in later), len(order))
            order.insert(place, dimension)


def _common_grid(fields: Sequence[Function], equation: Equation) -> Grid | None:
    """A grid of subsampled dimensions goes with the one that it samples."""
    placed = [f for f in fields if f.grid and all(d.root == d for d in f.grid.dimensions)]
    for other in placed:
        if other.grid != placed[0].grid:
            raise ValueError(
                f"{placed[0].name} and {other.name} are in the equation for {equation.lhs}, but on "
                f"different grids: {placed[0].grid} and {other.grid}"
            )
    return placed[0].grid if placed else None


def _working_type(fields: Sequence[Function], parts: Any) -> Type:
    inexact = [f.dtype for f in fields if np.dtype(f.dtype).kind in "fc"] or [np.float64]
    is_complex = parts.has(sympy.I) or any(np.iscomplexobj(x.data) for x in parts.atoms(Constant))
    return type_of(np.result_type(*inexact, np.complex64 if is_complex else np.float32))


def _extent(root: Dimension, accesses: Sequence[Leaf], grid: Grid | None) -> int:
    if grid and root in grid.dimensions and any(x.function.grid for x in accesses):
        return grid.shape[grid.dimensions.index(root)]
    axes = [
        ((n - 1) * (d.factor or 1) + 1, index.has(Dimension))
        for x in accesses
        for d, n, index in zip(x.function.dimensions, x.function.shape, x.args, strict=True)
        if d.root == root
    ]
    sizes = [n for n, is_moving in axes if is_moving] or [n for n, _ in axes]
    if not sizes and grid and root in grid.dimensions:
        return grid.shape[grid.dimensions.index(root)]
    if not sizes:
        raise ValueError(f"no field of this equation gives the extent of the dimension {root}")
    return int(min(sizes))


def _cut(dimension: Dimension, start: Expr, stop: Expr, extent: int) -> tuple[Expr, Expr]:
    if not isinstance(dimension, SubDimension):
        return start, stop
    (start, stop), part = _cut(dimension.parent, start, stop, extent), dimension.part
    if max(part[1:]) > extent:
        raise ValueError(
            f"the subdomain {part} is wider than the {extent} points along {dimension.root}"
        )
    if part[0] == "left":
        return start, minimum(start + part[1], extent)
    return (
        (maximum(stop - part[1], 0), stop)
        if part[0] == "right"
        else (start + part[1], stop - part[2])
    )


def _tests(values: Values, dimension: ConditionalDimension) -> Iterator[Expr]:
    if dimension.factor is not None:
        position = values.integer(dimension.parent, HERE)
        assert position is not None
        yield equal(remainder(position, dimension.factor), 0)
    if dimension.condition is not None:
        yield values.condition(dimension.condition, HERE)
