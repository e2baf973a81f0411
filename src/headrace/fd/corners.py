"""The code for a point off the grid: its cell, and a loop over that cell's corners."""

from collections.abc import Callable
from dataclasses import replace

import sympy

from headrace.expr import (
    FLOAT64,
    INDEX,
    TRUE,
    ZERO,
    Const,
    Expr,
    all_of,
    apply,
    at_most,
    cast,
    equal,
    index,
    less,
    maximum,
    minimum,
    where,
)
from headrace.fd.dimensions import HERE
from headrace.fd.expressions import fields_in
from headrace.fd.sparse import Injection, Interpolation
from headrace.fd.values import Values
from headrace.ir import Alloc, Block, Branch, Container, Home, Let, Loop, Node, Tasklet, renest

Store = Callable[[Expr], Block]


def around_point(
    values: Values, equation: Injection | Interpolation, at_point: Callable[[Store], Block]
) -> Block:
    """`at_point` gives the code that computes the right side, and hands it to a `Store`."""
    names, source, type = values.inputs.names, values.source, values.type
    points, lhs = equation.points, equation.lhs
    values.inputs.points[points.name] = points
    fields = fields_in(sympy.Tuple(lhs, equation.rhs))
    has_halo = all(field.space_order for field in fields if field.space_dimensions)
    opening: list[Node] = []
    loops, lets, inside, weight = [], [], [], None
    homes = _homes(values, equation)
    for axis, (d, n) in enumerate(zip(points.grid.dimensions, points.grid.shape, strict=True)):
        stagger = lhs.function.stagger.get(d, 0)
        given = values.element(points.coordinates, (points.args[-1], sympy.Integer(axis)), HERE)
        distance = apply("subtract", cast(given, FLOAT64), Const(points.grid.origin[axis], FLOAT64))
        cells = apply("divide", distance, cast(values.real(d.spacing, HERE), FLOAT64))
        place, cell = names.symbol(f"{d}_place", FLOAT64), names.symbol(f"{d}_cell")
        # A point on the last line belongs to the cell before it, so that no corner is outside.
        below = maximum(minimum(cast(apply("floor", place), INDEX), n - 2), -bool(stagger))
        # The first half cell has a corner in the halo, which takes its share if there is one.
        lowest = -bool(stagger and has_halo)
        opening.append(Let(place, apply("subtract", cells, Const(float(stagger), FLOAT64))))
        opening.append(Let(cell, below))
        side, corner = names.symbol(f"{d}_side"), names.symbol(d.name)
        loops.append(Loop(side, ZERO, index(min(n, 2)), (), source=source))
        lets.append(Let(corner, cell + side, source=source))
        values.meanings[d] = corner
        values.facts.declare(corner, index(lowest), index(n - 1))
        first, last = values.meanings[d.symbolic_min], values.meanings[d.symbolic_max]
        inside += [at_most(0, corner)] * bool(stagger and not has_halo)
        inside += [at_most(first - 1, corner)] * bool(first.symbols)
        inside += [at_most(corner, last + 1)] * bool(last.symbols)
        if axis in homes:
            low, high = homes[axis].range(values.inputs.rank)
            low += lowest * (1 - minimum(homes[axis].place(values.inputs.rank), 1))
            inside += at_most(low, corner), less(corner, high)
        part = cast(apply("subtract", place, cast(cell, FLOAT64)), type)
        share = where(equal(side, 0), apply("subtract", Const(1, type), part), part)
        weight = share if weight is None else apply("multiply", weight, share)
    assert weight is not None
    target = values.element(lhs.function, lhs.elements()[0][1], HERE)
    checks, values.prefix = values.prefix, []
    total = target if isinstance(equation, Injection) else Container(names.fresh("sum"), type).at()

    def add(value: Expr) -> Block:
        new = apply("add", cast(total, type), apply("multiply", weight, value))
        return (Tasklet(total, cast(new, total.type), source=source),)

    body = (*checks, *at_point(add)) if total is target else at_point(add)
    if (test := all_of(inside)) is not TRUE:
        body = (Branch(test, body, source=source),)
    nodes = [*opening, *renest(loops, (*lets, *body))]
    if isinstance(equation, Interpolation):
        if homes:
            own = values.inputs.partial_traces[values.inputs.container(lhs.function)]
            checks += [Tasklet(target, Const(0, target.type))] * (not equation.increments)
            target = own.at(*target.operands)
        start = cast(target, type) if equation.increments else Const(0, type)
        before = Alloc(Container(total.container, type)), Tasklet(total, start)
        nodes = [*checks, *before, *nodes, Tasklet(target, cast(total, target.type))]
    return tuple(replace(node, source=source) for node in nodes)


def _homes(values: Values, equation: Injection | Interpolation) -> dict[int, Home]:
    """By the grid's axis, if each MPI rank is to take only the corners in its block."""
    whole, field = equation.points.grid.decomposition, equation.lhs.function
    if isinstance(equation, Interpolation):
        is_divided = values.inputs.container(field) in values.inputs.partial_traces
    else:  # Otherwise the order of the points could show.
        sources = {x.function for x in fields_in(sympy.Tuple(equation.rhs))}
        is_divided = bool(field.memory.parts) and field not in sources
        is_divided &= all(x.free_symbols for x in equation.lhs.args)
    return {cut.axis: cut.home() for cut in whole.cuts} if whole and is_divided else {}
