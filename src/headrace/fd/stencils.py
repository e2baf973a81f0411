"""Writes derivatives out as weighted sums."""

from fractions import Fraction
from typing import Any

from headrace.fd.dimensions import HERE, Dimension, Shift, axis_of
from headrace.fd.expressions import Derivative, Stencil, cached, fields_in, written_out
from headrace.fd.fields import Function
from headrace.fd.placement import interpolated, leading_field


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


@written_out.register
def _derivative_written_out(x: Derivative, shift: Shift = HERE) -> Any:
    terms = terms_of(x, shift)
    return Stencil(*(written_out(w, shift) * written_out(y, at) for w, y, at in terms))


@written_out.register
def _access_written_out(x: Function, shift: Shift = HERE) -> Any:
    moves = {d: d + shift.along(d) * d.spacing for d in x.atoms(Dimension)}
    return Stencil(*(w * y.xreplace(moves) for w, y in x.neighbours()))
