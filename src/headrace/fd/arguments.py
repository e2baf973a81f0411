"""The keywords of `Operator.apply`: their defaults, and all that can be wrong with them."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy

from headrace.expr import INDEX, Symbol, evaluate
from headrace.fd.fields import Constant, Function, is_buffered
from headrace.fd.inputs import RANK, TIME, Inputs, Reach
from headrace.fd.sparse import SparseFunction
from headrace.fd.tensors import Tensor
from headrace.ir import fitting

_LAST_STEP = ("time", "t", "t_M")
_MOST_STEPS = 2**31 - 1


def flattened(keywords: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """The keywords under the names of the parameters: no tensors, and no other names for time."""
    found: dict[str, Any] = {}
    for name, value in keywords.items():
        if name not in inputs.parameters:
            name = "time_M" if name in _LAST_STEP else "time_m" if name == "t_m" else name
        if isinstance(value, Tensor) and hasattr(value, "name"):
            parts = {name + x.name.removeprefix(value.name): x for x in value if x != 0}
            found |= {key: x for key, x in parts.items() if key in inputs.owners} or {name: value}
        else:
            found[name] = value
    bounds = (f"{name}_{end}" for name in inputs.extents for end in "mM")
    known = {*inputs.parameters, *inputs.spacings, *bounds, "dt", "time_m", "time_M"}
    if unknown := sorted(found.keys() - known):
        listed = ", ".join(
            sorted(name for name in known if name in inputs.parameters and name != RANK)
        )
        raise TypeError(f"apply got the unknown keyword {unknown[0]}; this operator has {listed}")
    return found


def compiled_in(given: Mapping[str, Any], inputs: Inputs) -> frozenset[str]:
    """The names among `given` whose usual values are part of the code."""
    return frozenset(given.keys() - inputs.parameters.keys() - {"dt", "time_m", "time_M"})


def arguments(given: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """The value of each parameter, or a field's memory. Raises before anything has been written."""
    chosen = {**inputs.owners, **given}
    for name, owner in inputs.owners.items():
        if isinstance(owner, Function):
            _require_alike(owner, chosen[name])
    chosen |= _coordinates(chosen, given, inputs)
    if ranks := inputs.ranks():
        chosen[RANK] = ranks.team.rank
    if "time_m" in inputs.parameters:
        chosen |= _steps(given, inputs)
    found = {}
    for name, parameter in inputs.parameters.items():
        if isinstance(parameter, Symbol):
            found[name] = _number(name, chosen, parameter)
        elif name in inputs.owners:
            found[name] = chosen[name].memory
    _require_bounds(found, inputs)
    for name, points in inputs.points.items():
        coordinates = chosen[points.coordinates.name]
        chosen.get(name, points).require_inside(points.grid, coordinates, found)
    return found


def _coordinates(
    chosen: Mapping[str, Any], given: Mapping[str, Any], inputs: Inputs
) -> dict[str, Function]:
    """A sparse function that stands in for another brings its own."""
    found: dict[str, Function] = {}
    for name, points in inputs.points.items():
        _require_alike(points, replacement := chosen.get(name, points))
        own = given.get(key := points.coordinates.name, replacement.coordinates)
        if not np.array_equal(
            found.setdefault(key, own).memory.glance(), own.memory.glance(), True
        ):
            raise ValueError(
                f"{name} shares {key} with another sparse function of this operator, so those "
                "that stand in for them must be at the same points"
            )
    return found


def _require_alike(own: Function, other: Any) -> None:
    if not isinstance(other, Function) or isinstance(own, SparseFunction) != isinstance(
        other, SparseFunction
    ):
        raise TypeError(f"{own.name} must be a {type(own).__name__}, not {type(other).__name__}")
    for (what, mine), (_, theirs) in zip(_traits(own), _traits(other), strict=True):
        if mine != theirs:
            raise ValueError(
                f"{other.name} cannot stand in for {own.name}: its {what} is {theirs}, not {mine}"
            )


def _traits(field: Function) -> Iterator[tuple[str, Any]]:
    layout = field.memory.layout
    yield from (("shape", layout.shape), ("dtype", layout.dtype), ("halo", layout.halo))
    yield "staggering", tuple(field.stagger)
    yield "time axis", "buffered" if is_buffered(field) else "not buffered"
    yield "grid", field.grid
    yield "division among ranks", field.memory.parts


def _number(name: str, chosen: Mapping[str, Any], parameter: Symbol) -> Any:
    if name not in chosen:
        raise TypeError(f"this operator needs a value for {name}: pass {name}=... to apply")
    value = chosen[name].data if isinstance(chosen[name], Constant) else chosen[name]
    if isinstance(value, sympy.Expr) and value.is_number:
        value = int(value) if value.is_Integer else float(value)
    value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
    fitting.require_number(name, value, parameter.type)
    return int(value) if parameter.type is INDEX else parameter.type.dtype.type(value)


def _steps(given: Mapping[str, Any], inputs: Inputs) -> dict[str, int]:
    behind, ahead = -min({0, *inputs.time_offsets}), max({0, *inputs.time_offsets})
    first = max([behind, *(_first_step_past(x, -1) for x in inputs.reaches)])
    ends = [_last_step(reach, ahead) for reach in inputs.reaches]
    if not ends and "time_M" not in given:
        raise TypeError("this operator saves no steps, so it needs the last one: pass time_M=...")
    steps = {"time_m": first, "time_M": min(ends, default=0)}
    steps |= {x: _number(x, given, Symbol(x)) for x in steps if x in given}
    for name, step in steps.items():
        if abs(step) > _MOST_STEPS:
            raise ValueError(f"{name} is {step}, and may be at most {_MOST_STEPS}")
        for field, axis, index in inputs.reaches if steps["time_m"] <= steps["time_M"] else ():
            if not 0 <= (row := evaluate(index, {TIME: step})) < field.shape[axis]:
                raise ValueError(
                    f"{name}={step} would use row {row} of {field.name}, which has only the rows 0 "
                    f"to {field.shape[axis] - 1}"
                )
    return steps


def _first_step_past(reach: Reach, row: int) -> int:
    """The first step that uses a later row."""
    steps = range(-_MOST_STEPS, _MOST_STEPS)
    return steps[bisect_right(steps, row, key=lambda t: evaluate(reach.position, {TIME: t}))]


def _last_step(reach: Reach, ahead: int) -> int:
    """By convention, all that keeps every step leaves room for the furthest step of any field."""
    rows = reach.field.shape[reach.axis]
    last = _first_step_past(reach, rows - 1) - 1
    return min(last, rows - 1 - ahead) if not (reach.position - TIME).symbols else last


def _require_bounds(found: Mapping[str, Any], inputs: Inputs) -> None:
    for dimension, extent in inputs.extents.items():
        for name, low, high in ((f"{dimension}_m", 0, extent), (f"{dimension}_M", -1, extent - 1)):
            if not low <= found.get(name, low) <= high:
                raise ValueError(f"{name} is {found[name]}, but {dimension} has {extent} points")
