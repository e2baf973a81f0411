"""`einsum`, and the contraction of labelled axes that other products share."""

import importlib
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from headrace.expr import ONE, ZERO, Const, Expr, Type, equal
from headrace.frontend import iteration, registry
from headrace.frontend.builder import Builder
from headrace.frontend.numbers import constant_index
from headrace.frontend.numpy.arrays import (
    as_array,
    as_order,
    broadcast_shapes,
    broadcast_to,
    scalar_or_array,
)
from headrace.frontend.numpy.reductions import store_result
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, element_type, is_static, kind_of, memory_order
from headrace.library import Einsum

Labels = Sequence[Hashable]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_UNKNOWN_EXTENT = 100
_SPEEDUP_THAT_PAYS = 2  # For the temporary arrays of a contraction in pairs.


class Factor(NamedTuple):
    array: Array
    labels: Labels


def contract(
    b: Builder, factors: Sequence[Factor], output: Labels, type: Type, order: Value = "C"
) -> Array:
    """The sum of products over the labels not in `output`. Axes with one label have one extent."""
    extents = _extents(factors)
    shape = [extents[label] for label in output]
    if order == "K":
        axes = memory_order(*(_aligned(x, output, shape) for x in factors))
    else:
        axes = as_order(order, len(shape))
    result = b.allocate(shape, type, axes)
    windows = (
        as_array(b, array, type).viewed([extents[x] for x in labels], lambda *at: at).window
        for array, labels in factors
    )
    numbers = {label: k for k, label in enumerate(extents)}
    subscripts = tuple(tuple(numbers[x] for x in labels) for _, labels in (*factors, (0, output)))
    b.emit(Einsum((*windows, Const(1, type)), (result.window,), subscripts))
    return result


def contraction_order(b: Builder, factors: Sequence[Factor], output: Labels) -> list[list[int]]:
    """Steps that each take some factors, by position, from the list and append their product.

    It is the best order for the sizes of the call in hand, and right for all.
    """
    everything = [list(range(len(factors)))]
    if len(factors) < 3:
        return everything
    opt_einsum, extents = importlib.import_module("opt_einsum"), _extents(factors)
    letters = {label: opt_einsum.get_symbol(k) for k, label in enumerate(extents)}
    *inputs, result = ("".join(map(letters.__getitem__, x)) for _, x in (*factors, (0, output)))
    shapes = (
        [b.oracle.value_in_example(extents[x]) or _UNKNOWN_EXTENT for x in labels]
        for _, labels in factors
    )
    path, costs = opt_einsum.contract_path(f"{','.join(inputs)}->{result}", *shapes, shapes=True)
    return [sorted(step) for step in path] if costs.speedup >= _SPEEDUP_THAT_PAYS else everything


def _extents(factors: Sequence[Factor]) -> dict[Hashable, Expr]:
    extents: dict[Hashable, Expr] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            if not isinstance(extents.get(label), Const):
                extents[label] = extent
    return extents


def _aligned(factor: Factor, labels: Labels, shape: Sequence[Expr]) -> Array:
    """The view with an axis for each of `labels`. The factor's other axes stay at zero."""
    places = [labels.index(x) if x in labels else None for x in factor.labels]
    return factor.array.viewed(shape, lambda *at: [ZERO if k is None else at[k] for k in places])


@registry.primitive(np.einsum)
def einsum(
    b: Builder,
    *operands: Value,
    out: Value = None,
    optimize: Value = False,
    dtype: Value = None,
    order: Value = "K",
    casting: Value = "safe",
) -> Value:
    subscripts, arrays = _arguments(b, operands)
    inputs, output = _parse(subscripts, arrays)
    factors = _broadcast(b, [Factor(*pair) for pair in zip(arrays, inputs, strict=True)])
    extents = _extents(factors)
    shape, has_sums = [extents[x] for x in output], len(output) < len(extents)
    if len(factors) == 1 and not has_sums and out is None:
        return scalar_or_array(b, _aligned(factors[0], output, shape))
    type = _result_type(arrays, out, dtype, casting)
    if optimize is not False and any(
        x.type is not type and not x.type.is_inexact and x.type.size < 8 for x in arrays
    ):
        raise Unsupported(
            "with `optimize`, np.einsum may wrap around in the narrow dtype of one operand",
            "Convert the operands to one dtype.",
        )
    if order == "A":
        is_fortran = all(memory_order(x) == as_order("F", x.ndim) for x in arrays)
        order = "F" if is_fortran else "C"
    may_reorder = optimize is not False or not b.strict
    *steps, _ = contraction_order(b, factors, output) if may_reorder else [[]]
    for step in steps:
        taken = [factors[k] for k in step]
        factors = [x for k, x in enumerate(factors) if k not in step]
        needed = {*output, *(label for x in factors for label in x.labels)}
        labels = [label for label in _extents(taken) if label in needed]
        factors.append(Factor(contract(b, taken, labels, type), labels))
    result = contract(b, factors, output, type, order)
    if out is None:
        return scalar_or_array(b, result)
    return store_result(b, broadcast_to(b, result, out.shape[: result.ndim]), out)


def _result_type(arrays: Sequence[Array], out: Value, dtype: Value, casting: Value) -> Type:
    if out is not None and not isinstance(out, Array):
        raise Raises(TypeError("keyword parameter out must be an array for einsum"))
    given = [x.dtype for x in (*arrays, out) if x is not None]
    type = element_type(np.result_type(*given) if dtype is None else dtype)
    casts = [(x, type.dtype) for x in given] + ([(type.dtype, out.dtype)] if out else [])
    for old, new in casts:
        if not np.can_cast(old, new, casting):
            raise Raises(TypeError(f"cannot cast {old} to {new} according to the rule {casting!r}"))
    return type


def _arguments(b: Builder, operands: Sequence[Value]) -> tuple[str, list[Array]]:
    """The subscripts and the operands, also from the form with a list of numbers after each."""
    if len(operands) < 2:
        raise Raises(ValueError("must provide the subscripts and at least one operand"))
    if kind_of(operands[0]) is str:
        if not is_static(operands[0]):
            raise Unsupported("the subscripts of np.einsum must be known while compiling")
        return operands[0], [as_array(b, x) for x in operands[1:]]

    def letter(item: Value) -> str:
        if item is ...:
            return "..."
        if not 0 <= (number := constant_index(b, item, "a subscript")) < len(_LETTERS):
            raise Raises(ValueError("subscript is not within the valid range [0, 52)"))
        return _LETTERS[number]

    def spelled(sublist: Value) -> str:
        return "".join(map(letter, iteration.unpack(b, sublist)))

    output = f"->{spelled(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spelled, operands[1::2])) + output, [
        as_array(b, x) for x in operands[:-1:2]
    ]


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[Labels], Labels]:
    """Labels are letters, and for the axes of an ellipsis, their positions from its end."""

    def invalid(reason: str) -> Raises:
        return Raises(ValueError(f"einstein sum subscripts {subscripts!r}: {reason}"))

    def labels(term: str, rank: int | None, spare: int = 0) -> Labels:
        before, dots, after = (part.replace(" ", "") for part in term.partition("..."))
        if not set(before + after) <= set(_LETTERS):
            raise invalid("a subscript must be a letter, and an operand has one ellipsis at most")
        spare = spare if rank is None else rank - len(before + after)
        if spare < 0 or (spare and not dots):
            raise invalid(f"{term!r} does not fit the number of dimensions")
        return [*before, *range(-spare, 0), *after]

    left, arrow, right = subscripts.partition("->")
    if len(terms := left.split(",")) != len(arrays):
        raise invalid(f"there are {len(arrays)} operands")
    inputs = [labels(term, array.ndim) for term, array in zip(terms, arrays, strict=True)]
    counts = Counter(label for term in inputs for label in term)
    single = "".join(x for x in _LETTERS if counts[x] == 1)
    output = labels(right if arrow else f"...{single}", None, sum(type(x) is int for x in counts))
    if len(set(output)) < len(output) or not set(output) <= counts.keys():
        raise invalid("each subscript of the output must appear there once, and in an input")
    return inputs, output


def _broadcast(b: Builder, factors: Sequence[Factor]) -> list[Factor]:
    """Takes the diagonals of repeated labels, and stretches axes of extent one."""
    diagonals, extents = [], dict[Hashable, Expr]()
    for factor in factors:
        own = _extents([factor])
        for label, extent in zip(factor.labels, factor.array.shape, strict=True):
            message = f"dimensions for collapsing index {label!r} don't match ({{}} != {{}})"
            b.check(equal(extent, own[label]), ValueError, message, extent, own[label])
        diagonals.append(Factor(_aligned(factor, list(own), list(own.values())), list(own)))
        for label, extent in own.items():
            (extents[label],) = broadcast_shapes(b, (extents.get(label, ONE),), (extent,))
    return [
        Factor(broadcast_to(b, array, [extents[x] for x in labels], is_checked=False), labels)
        for array, labels in diagonals
    ]
