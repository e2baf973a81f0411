"""Writes derivatives out as weighted sums."""

from fractions import Fraction
from typing import Any, NamedTuple

import sympy

from headrace.fd.dimensions import Dimension, axis_of
from headrace.fd.expressions import Derivative, Stencil, cached, fields_in, with_args
from headrace.fd.fields import Function
from headrace.fd.placement import interpolated, leading_field


class Shift(NamedTuple):
    """Whole cells from the point of the loops, by axis."""

    cells: frozenset[tuple[Dimension, int]] = frozenset()

    def along(self, dimension: Dimension) -> int:
        return dict(self.cells).get(axis_of(dimension), 0)

    def moved(self, dimension: Dimension, cells: int) -> "Shift":
        new = dict(self.cells) | {axis_of(dimension): self.along(dimension) + cells}
        return Shift(frozenset(pair for pair in new.items() if pair[1]))


HERE = Shift()


def terms_of(x: Derivative, shift: Shift) -> list[tuple[Any, Any, Shift]]:
    """The derivative is the sum of these weights, each times an expression at a shift."""
    operand, dimension, stencil = _last_step(x)
    return [(weight, operand, shift.moved(dimension, offset)) for offset, weight in stencil]


@cached
def _last_step(x: Derivative) -> tuple[Any, Dimension, tuple[tuple[int, Any], ...]]:
    *inner, step = x.differences
    axes = {axis_of(y.dimension) for y in x.differences}
    operand = interpolated(x.expr, {d: c for d, c in x.x0.items() if not (d in axes or d.is_Time)})
    if inner:
        own = axes - {axis_of(step.dimension)}
        operand = Derivative.of(operand, inner, {d: c for d, c in x.x0.items() if d in own})
    field = leading_field(operand, True)
    field = next(fields_in(operand), None) if field is None else field
    stagger = {axis_of(d): cells for d, cells in getattr(field, "stagger", {}).items()}
    source = stagger.get(axis := axis_of(step.dimension), Fraction(0))
    is_staggered = getattr(field, "staggered", None) is not None
    return operand, step.dimension, step.stencil(source, x.x0.get(axis, source), is_staggered)


def written_out(x: Any, shift: Shift = HERE) -> Any:
    """`x` with no derivative left, and no access between its field's points."""
    if isinstance(x, Dimension):
        return x + shift.along(x)
    if isinstance(x, Derivative):
        terms = terms_of(x, shift)
        return Stencil(*(written_out(w, shift) * written_out(y, at) for w, y, at in terms))
    if isinstance(x, Function):
        moves = {d: d + shift.along(d) * d.spacing for d in x.atoms(Dimension)}
        return Stencil(*(w * y.xreplace(moves) for w, y in x.neighbours()))
    parts = [written_out(part, shift) for part in x.args]
    if isinstance(x, sympy.Abs):  # SymPy's search for a sign may not end in a stencil.
        return with_args(x, parts)
    return x.func(*parts) if parts else x
