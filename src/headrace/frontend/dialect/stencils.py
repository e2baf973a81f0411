"""`hr.stencil`: a function of relative offsets, traced into a `Stencil` node."""

from dataclasses import dataclass, field, replace

import numpy as np

from headrace.dialect import stencils
from headrace.expr import Const, Expr, Symbol, all_of, cast, equal, select, substitute
from headrace.frontend import iteration, registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.formulas import formula_of
from headrace.frontend.numbers import constant_index, convert
from headrace.frontend.numpy.arrays import broadcast_shapes, broadcast_to, is_sequence
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import (
    PYTHON_TYPES,
    Abstract,
    Array,
    Shape,
    Value,
    describe,
    element_type,
    is_number,
    kind_of,
    memory_order,
    number,
    options_of,
)
from headrace.library.stencil import BOUNDARIES, Offset, StencilDraft


@dataclass(eq=False)
class Neighbourhood(Abstract):
    """What a stencil's function gets in place of an array."""

    array: Array
    boundary: str | Expr
    elements: dict[Offset, Symbol] = field(default_factory=dict)


@registry.method(Neighbourhood, "__getitem__")
@registry.primitive()
def _neighbour(e: Emitter, near: Neighbourhood, key: Value) -> Value:
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) != near.array.ndim or not all(map(is_number, parts)):
        raise Unsupported(
            f"a stencil reads an array of {near.array.ndim} dimensions at as many integer offsets",
            "Give one offset for each axis, as in u[-1, 0].",
        )
    offset = tuple(constant_index(e, part, "a stencil's offset") for part in parts)
    if offset not in near.elements:
        near.elements[offset] = e.names.symbol("neighbour", near.array.type)
        e.oracle.declare(near.elements[offset])
    return number(near.elements[offset])


@registry.primitive(stencils.stencil)
def stencil(
    e: Emitter, function: Value, /, *arrays: Value, out: Value = None, boundary: Value = 0
) -> Value:
    rules = iteration.unpack(e, boundary) if is_sequence(boundary) else [boundary] * len(arrays)
    if len(rules) != len(arrays):
        message = (
            f"{len(rules)} boundary conditions do not fit {len(arrays)} arguments of a stencil"
        )
        raise Raises(ValueError(message))
    arguments = [
        Neighbourhood(x, _boundary(e, rule, x)) if isinstance(x, Array) else x
        for x, rule in zip(arrays, rules, strict=True)
    ]
    inputs = [x for x in arguments if isinstance(x, Neighbourhood)]
    if not inputs:
        raise Raises(TypeError("hr.stencil needs at least one array"))
    shape = _shape(e, [near.array for near in inputs], out)
    spread = [broadcast_to(e, near.array, shape, is_checked=False) for near in inputs]
    traced = formula_of(e, "a stencil's function", lambda: _number(e, e.call(function, *arguments)))
    draft = StencilDraft()
    formula = _over_inputs(traced, draft, dict(zip(inputs, spread, strict=True)), out is None)
    if out is None:
        out = e.allocate(shape, formula.type, memory_order(*spread))
    elif not np.can_cast(formula.type.dtype, out.dtype, "same_kind"):
        message = f"cannot cast a stencil's result from {formula.type.dtype} to {out.dtype}"
        raise Raises(TypeError(message))
    e.will_write(out)
    output = replace(out.window, shape=shape)
    e.emit(draft.finish(cast(formula, out.type), output, e.source))
    return out


def _boundary(e: Emitter, rule: Value, array: Array) -> str | Expr:
    if is_number(rule):
        return convert(e, rule, array.type)
    if isinstance(rule, str) and rule in BOUNDARIES:
        return rule
    given = repr(rule) if isinstance(rule, str) else describe(rule)
    raise Raises(
        ValueError(f"a boundary condition is a number or one of {BOUNDARIES}, not {given}")
    )


def _shape(e: Emitter, arrays: list[Array], out: Value) -> Shape:
    """As for a ufunc, the arrays are broadcast, but `out` is not."""
    if out is None:
        return broadcast_shapes(e, *(array.shape for array in arrays))
    if not isinstance(out, Array):
        raise Raises(TypeError(f"a stencil's `out` must be an array, not {describe(out)}"))
    shape = broadcast_shapes(e, out.shape, *(array.shape for array in arrays))
    sizes = (equal(x, y) for x, y in zip(out.shape, shape, strict=False))
    fits = all_of([equal(out.ndim, len(shape)), *sizes])
    e.check(fits, ValueError, "a stencil's `out` does not have the shape of its arrays")
    return shape


def _number(e: Emitter, result: Value) -> Expr:
    if not is_number(result):
        raise Unsupported(
            f"a stencil's function must return a number, not {describe(result)}",
            "Read its arrays at offsets, as in u[0, 0], and return one value.",
        )
    kinds = map(kind_of, options_of(result))
    dtype = np.result_type(*(kind() if kind in PYTHON_TYPES else kind for kind in kinds))
    return convert(e, result, element_type(dtype))


def _over_inputs(
    traced: Expr, draft: StencilDraft, inputs: dict[Neighbourhood, Array], is_new: bool
) -> Expr:
    """`traced` in the symbols of `draft`. In a new array, what "shrink" leaves out is zero."""
    values: dict[Symbol, Expr] = {}
    needed = []
    for near, array in inputs.items():
        rule = near.boundary
        used = {offset: x for offset, x in near.elements.items() if x in traced.symbols}
        for offset, symbol in used.items():
            padded = (0,) * (array.ndim - len(offset)) + offset
            if isinstance(rule, str | Const) and not (is_new and rule == "shrink"):
                values[symbol] = draft.read(array.window, rule, padded).value
                continue
            read = draft.read(array.window, "nearest", padded)
            if isinstance(rule, Expr):
                values[symbol] = select(read.is_inside, read.value, draft.scalar(rule))
            else:
                values[symbol] = read.value
                needed.append(read.is_inside)
    values |= {x: draft.scalar(x) for x in sorted(traced.symbols - values.keys(), key=repr)}
    return select(all_of(needed), substitute(traced, values), Const(0, traced.type))
