"""Constructors that type expressions and fold what is exact under IEEE and NumPy's rules."""

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any

import numpy as np

from headrace.expr import elementary
from headrace.expr.ops import OPS, Op, identity
from headrace.expr.tree import ONE, ZERO, Apply, Const, Expr, index, polynomial, remembered
from headrace.expr.types import BOOL, FLOAT16, FLOAT32, INDEX, Type

TRUE: Expr = Const(True, BOOL)
FALSE: Expr = Const(False, BOOL)


@remembered
def apply(op: Op | str, *operands: Expr) -> Expr:
    """`op` on operands that already have the types of one of its loops."""
    op = OPS[op] if isinstance(op, str) else op
    if op.name in ("where", "select"):
        return _pick(op, *operands)
    first = operands[0].type
    if first is FLOAT16:  # As in NumPy, half precision is computed in single and then rounded.
        wide = apply(op, *(cast(x, FLOAT32) if x.type is FLOAT16 else x for x in operands))
        return cast(wide, FLOAT16) if wide.type is FLOAT32 else wide
    if first is INDEX and (folded := _fold_index(op.name, *operands)) is not None:
        return folded
    if first is BOOL and (folded := _fold_logic(op.name, *operands)) is not None:
        return folded
    if op.name in ("real", "imag") and is_op(operands[0], "complex"):
        return operands[0].operands[op.name == "imag"]
    type = _result_type(op, *(x.type for x in operands))
    if all(isinstance(x, Const) for x in operands):
        try:
            value = compute(op, operands, values := [value_of(x) for x in operands], type)
            if elementary.agrees(op.name, values, value):
                return Const(value, type)
        except (OverflowError, ValueError):  # Left for the program to report, if it gets here.
            pass
    return Apply(op, operands, type)


@cache
def _result_type(op: Op, *operands: Type) -> Type:
    return op.result(*operands)


def compute(op: Op, operands: tuple[Expr, ...], values: list[Any], type: Type) -> Any:
    """The value of `op` on `values`, the values of `operands`."""
    if isinstance(op.evaluate, np.ufunc):
        values = [x.type.dtype.type(value) for x, value in zip(operands, values, strict=True)]
    with np.errstate(all="ignore"):
        result = op.evaluate(*values)
        if op.name.startswith("checked_") and not -(2**63) <= result < 2**63:
            raise OverflowError("a Python integer does not fit in 64 bits")
        if op.name in ("cast", "narrow"):
            result = np.array(result, operands[0].type.dtype)
            lossy = result.dtype.kind == "c" and type.kind not in "bc"
            result = (result.real if lossy else result).astype(type.dtype)[()]
        return type.dtype.type(result) if type.is_inexact else type.dtype.type(result).item()


def value_of(x: Expr) -> Any:
    """The value of a constant, or None."""
    return x.value if isinstance(x, Const) else None


def is_op(x: Expr, *names: str) -> bool:
    return isinstance(x, Apply) and x.op.name in names


def cast(x: Expr, type: Type) -> Expr:
    """A C conversion, as `astype` makes."""
    if x.type is type:
        return x
    if isinstance(x, Const):
        return Const(compute(OPS["cast"], (x,), [x.value], type), type)
    if is_op(x, "cast", "narrow"):
        inner = x.operands[0]
        kept_value = is_op(x, "narrow") or x.type.holds(inner.type)
        if kept_value and not (type.is_integer and inner.type.is_inexact != x.type.is_inexact):
            return cast(inner, type)
    return Apply(OPS["cast"], (x,), type)


def narrow(x: Expr, type: Type) -> Expr:
    """A cast of a value that `type` is known to hold."""
    converted = cast(x, type)
    is_new = is_op(converted, "cast") and converted.operands[0] is x and not type.holds(x.type)
    return Apply(OPS["narrow"], (x,), type) if is_new else converted


def _pick(op: Op, condition: Expr, yes: Expr, no: Expr) -> Expr:
    if is_op(yes, "where", "select") and yes.operands[0] is condition:
        yes = yes.operands[1]
    if is_op(no, "where", "select") and no.operands[0] is condition:
        no = no.operands[2]
    if condition is TRUE or yes is no:
        return yes
    if condition is FALSE:
        return no
    if op.name == "select" and is_op(condition, "select") and is_op(no, "select"):
        outer, if_so, _ = condition.operands
        if no.operands[0] is outer and if_so is FALSE and no.operands[2] is yes:
            return no  # Where the condition holds, `no` is `yes` as well.
    if isinstance(yes, Const) and isinstance(no, Const) and yes.type is BOOL:
        return condition if yes is TRUE else negate(condition)
    if yes.type is BOOL and not (yes.loads or no.loads or yes.may_overflow or no.may_overflow):
        if no is FALSE:
            return apply("logical_and", condition, yes)
        if yes is TRUE:
            return apply("logical_or", condition, no)
    return Apply(op, (condition, yes, no), yes.type)


def _fold_index(name: str, x: Expr, y: Expr = ZERO, *_: Expr) -> Expr | None:
    match name:
        case "add":
            return x + y
        case "subtract":
            return x - y
        case "multiply":
            return x * y
        case "negative":
            return -x
        case "floor_divide" | "remainder" if isinstance(y, Const) and y.value > 0:
            whole = polynomial({m: c // y.value for m, c in x.terms.items() if c % y.value == 0})
            rest = x - whole * y
            if rest is ZERO:
                return whole if name == "floor_divide" else ZERO
            if whole is not ZERO:
                return apply(name, rest, y) + (whole if name == "floor_divide" else 0)
        case "less" | "less_equal" | "equal" | "not_equal" | "maximum" | "minimum":
            if (gap := value_of(x - y)) is not None:
                if name in ("maximum", "minimum"):
                    return x if (gap > 0) == (name == "maximum") else y
                return Const(OPS[name].evaluate(np.sign(gap), 0), BOOL)
            if name == "equal" and isinstance(y, Const) and is_op(x, "where", "select"):
                condition, yes, no = x.operands
                if isinstance(yes, Const) or isinstance(no, Const):
                    return select(condition, equal(yes, y), equal(no, y))
    return None


def _fold_logic(name: str, x: Expr, y: Expr = TRUE, *_: Expr) -> Expr | None:
    if name in ("logical_and", "logical_or"):
        neutral = TRUE if name == "logical_and" else FALSE
        if isinstance(x, Const) or x is y:
            return y if x is neutral else x
        if isinstance(y, Const):
            return x if y is neutral else y
    if name == "logical_not" and isinstance(x, Apply):
        left, right = x.operands[0], x.operands[-1]
        match x.op.name:
            case "logical_not":
                return left
            case "equal" | "not_equal":
                return apply("not_equal" if x.op.name == "equal" else "equal", left, right)
            case "less" | "less_equal" if not left.type.is_inexact:
                return apply("less_equal" if x.op.name == "less" else "less", right, left)
    return None


def select(condition: Expr, yes: Expr | int, no: Expr | int) -> Expr:
    return apply("select", condition, index(yes), index(no))


def where(condition: Expr, yes: Expr | int, no: Expr | int) -> Expr:
    return apply("where", condition, index(yes), index(no))


def negate(condition: Expr) -> Expr:
    return apply("logical_not", condition)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda x, y: apply("logical_and", x, y), conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(lambda x, y: apply("logical_or", x, y), conditions, FALSE)


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(Expr.__mul__, factors, ONE)


def less(x: Expr | int, y: Expr | int) -> Expr:
    return apply("less", index(x), index(y))


def at_most(x: Expr | int, y: Expr | int) -> Expr:
    return apply("less_equal", index(x), index(y))


def equal(x: Expr | int, y: Expr | int) -> Expr:
    return apply("equal", index(x), index(y))


def maximum(x: Expr | int, y: Expr | int) -> Expr:
    return apply("maximum", index(x), index(y))


def minimum(x: Expr | int, y: Expr | int) -> Expr:
    return apply("minimum", index(x), index(y))


def floor_divide(x: Expr | int, y: Expr | int) -> Expr:
    return apply("floor_divide", index(x), index(y))


def remainder(x: Expr | int, y: Expr | int) -> Expr:
    return apply("remainder", index(x), index(y))


def neutral(op: Op, type: Type) -> Expr:
    """The constant from which a reduction by `op` starts."""
    return Const(identity(op, type), type)
