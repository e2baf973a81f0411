"""`einsum`, and the contraction of labelled axes that other products share."""

import importlib
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from headrace.expr import ONE, Const, Expr, Type, equal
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
_LEAST_OPEN_EXTENT = 16  # A small first call must not fix an order that is bad for large ones.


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
        every = [*output, *(label for label in extents if label not in output)]
        aligned = (_aligned(x, every, [extents[label] for label in every]) for x in factors)
        axes = tuple(axis for axis in memory_order(*aligned) if axis < len(output))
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


def contract_in_pairs(
    b: Builder, factors: Sequence[Factor], output: Labels, type: Type, order: Value = "C"
) -> Array:
    """The same, in the order that is best for the sizes of the call in hand."""
    for step in _path(b, factors, output)[:-1] if len(factors) > 2 else ():
        taken = [factors[k] for k in sorted(step)]
        factors = [x for k, x in enumerate(factors) if k not in step]
        needed = {*output, *(label for x in factors for label in x.labels)}
        labels = [label for label in _extents(taken) if label in needed]
        factors.append(Factor(contract(b, taken, labels, type), labels))
    return contract(b, factors, output, type, order)


def _path(b: Builder, factors: Sequence[Factor], output: Labels) -> list[tuple[int, ...]]:
    """Steps that each take some factors, by position, from the list and append their product."""

    def likely(extent: Expr) -> int:
        if isinstance(extent, Const):
            return max(int(extent.value), 1)
        return max(int(b.oracle.value_in_example(extent) or _UNKNOWN_EXTENT), _LEAST_OPEN_EXTENT)

    opt_einsum, extents = importlib.import_module("opt_einsum"), _extents(factors)
    letters = {label: opt_einsum.get_symbol(k) for k, label in enumerate(extents)}
    *inputs, result = ("".join(map(letters.__getitem__, x)) for _, x in (*factors, (0, output)))
    shapes = ([likely(extents[label]) for label in x.labels] for x in factors)
    path, costs = opt_einsum.contract_path(f"{','.join(inputs)}->{result}", *shapes, shapes=True)
    return list(path) if costs.speedup >= b.thresholds.pairwise_speedup else []


def require_no_narrow_steps(arrays: Sequence[Array], type: Type) -> None:
    """Where NumPy contracts in steps, each has its own dtype, so its order would show."""
    if any(x.type is not type and not x.type.is_inexact and x.type.size < 8 for x in arrays):
        raise Unsupported(
            "NumPy may compute a part of this product in a narrow integer dtype, and wrap around",
            "Convert the operands to one dtype.",
        )


def _extents(factors: Sequence[Factor]) -> dict[Hashable, Expr]:
    extents: dict[Hashable, Expr] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            if not isinstance(extents.get(label), Const):
                extents[label] = extent
    return extents


def _aligned(factor: Factor, labels: Labels, shape: Sequence[Expr]) -> Array:
    """The view with an axis for each of `labels`, which include the factor's own."""
    return factor.array.viewed(shape, lambda *at: [at[labels.index(x)] for x in factor.labels])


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
    is_optimized = optimize is not False and optimize is not None
    if is_optimized:
        require_no_narrow_steps(arrays, type)
    if order == "A":
        is_fortran = all(memory_order(x) == as_order("F", x.ndim) for x in arrays)
        order = "F" if is_fortran else "C"
    method = contract_in_pairs if is_optimized or not b.strict else contract
    result = method(b, factors, output, type, order)
    if out is not None:
        return store_result(b, broadcast_to(b, result, out.shape[: result.ndim]), out)
    if is_optimized and not output:  # Whether this is a scalar depends on NumPy's last step.
        samples = (np.broadcast_to(1.0, (2,) * x.ndim) for x in arrays)
        if isinstance(np.einsum(subscripts, *samples, optimize=True), np.ndarray):
            return result
    return scalar_or_array(b, result)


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
