"""`functools.reduce` of a vector by a standard operator, as a `Reduce` node."""

import functools
from typing import Any

import numpy as np

from headrace.expr import (
    FLOAT16,
    INDEX,
    OPS,
    Apply,
    Expr,
    Op,
    Symbol,
    Type,
    cast,
    identity,
    is_op,
    substitute,
)
from headrace.frontend import registry
from headrace.frontend.emitter import Drafts, Emitter
from headrace.frontend.python.builtins import fold
from headrace.frontend.signals import PathEnds, Unsupported
from headrace.frontend.values import Array, Scalar, Value
from headrace.ir import Let


def standard_operator(e: Emitter, function: Value, type: Type) -> Op | None:
    """The reorderable operation that is all that `function` does to two numbers of `type`.

    Python's `max` and `min` of floats give `fmax` and `fmin`, which they match unless their first
    operand is NaN.
    """
    start, kind = e.checkpoint(), type.dtype.type
    x, y = (e.names.symbol(name, type) for name in "xy")
    e.oracle.declare(x)
    e.oracle.declare(y)
    values: dict[Symbol, Expr] = {}
    try:
        result = e.call(function, Scalar(x, kind), Scalar(y, kind))
        is_pure = _only_names(e.block[start.length :], values) and not e.has_changed(start)
    except (PathEnds, Unsupported):  # The plain loop reports it, if it gets that far.
        return None
    finally:
        e.rollback(start)
    if not (is_pure and isinstance(result, Scalar) and result.kind is kind):
        return None
    return operation_of(substitute(result.expr, values), x, y)


def _only_names(drafts: Drafts, values: dict[Symbol, Expr]) -> bool:
    """Whether `drafts` do nothing but give names to values, which are added to `values`."""
    for draft in drafts:
        if isinstance(draft, Let):
            values[draft.symbol] = substitute(draft.value, values)
        elif not (isinstance(draft, list) and _only_names(draft, values)):
            return False
    return True


def operation_of(value: Expr, x: Expr, y: Expr, nan_stays: bool = False) -> Op | None:
    """Unless `nan_stays`, the caller sees to a NaN in `x`, which `max(x, y)` would keep."""
    if not isinstance(value, Apply) or set(value.operands[-2:]) != {x, y}:
        return None
    if not is_op(value, "where", "select"):
        can_reorder = identity(value.op, x.type) is not None and not is_op(value, "fmax", "fmin")
        return value.op if can_reorder else None
    test, yes, _ = value.operands
    exact = {cast(z, INDEX): z for z in (x, y) if z.type.kind == "i"}  # As integers are compared.
    compared = [exact.get(side, side) for side in test.operands]
    if not is_op(test, "less", "less_equal") or set(compared) != {x, y}:
        return None
    picks_greater = yes is compared[1]
    if not x.type.is_inexact:
        return OPS["maximum" if picks_greater else "minimum"]
    if nan_stays and yes is y:
        return OPS["python_max" if picks_greater else "python_min"]
    # Picking `x` passes over a NaN that comes early enough, which an order that is free allows.
    return OPS["fmax" if picks_greater else "fmin"] if yes is y or nan_stays else None


@registry.intrinsic
def _ufunc_for(e: Emitter, function: Value, iterable: Value) -> Value:
    if e.strict or not isinstance(iterable, Array) or iterable.ndim != 1:
        return None
    op = None if iterable.type is FLOAT16 else standard_operator(e, function, iterable.type)
    if op is OPS["add"] and iterable.type.is_inexact:
        return None  # Its order is written, as that of a loop.
    return op and op.evaluate


@registry.composite(functools.reduce)
def fold_vector(function: Any, iterable: Any, initial: Any = ...) -> Any:
    ufunc = _ufunc_for(function, iterable)
    if ufunc is None:
        return fold(function, iterable, initial)
    if not len(iterable):
        return fold(function, (), initial)
    first = iterable[0] if initial is ... else function(initial, iterable[0])
    if type(first) is not iterable.dtype.type:
        return fold(function, iterable[1:], first)
    if (ufunc is np.fmax or ufunc is np.fmin) and np.isnan(first):
        return first
    return ufunc.reduce(iterable[1:], dtype=iterable.dtype, initial=first)
