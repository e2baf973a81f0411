"""Expressions in C. Operations that C cannot write inline become helper functions, once each."""

import re
from collections import Counter
from collections.abc import Callable
from string import Template

import numpy as np

from headrace.analysis import operation_cost
from headrace.expr import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INDEX,
    OPS,
    Apply,
    Const,
    Expr,
    Load,
    Op,
    Polynomial,
    Symbol,
    Type,
    is_op,
    subexpressions,
    value_of,
)
from headrace.expr.tree import join_terms
from headrace.ir.thresholds import Thresholds

Code = tuple[str, int]  # Text, and how tightly it binds.

CONDITIONAL, SUM, PREFIX, ATOM = 1, 8, 10, 11
_PRECEDENCE = {
    "|": 3, "^": 3, "&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, "+": 8, "-": 8, "*": 9, "/": 9,
}  # fmt: skip
_INFIX = re.compile(r"a (\S+) b")
_PREFIX = re.compile(r"([-+!~])a")
_CALL = re.compile(r"(\w+)\((a|a, b|a, b, c)\)")
_LONGEST_LINE = 96
_WRAPPING = ("add", "subtract", "multiply", "negative")
_NEGATING = ("absolute", "floor_divide", "power")  # Their helpers may overflow too.


def _suffix(type: Type) -> str:
    return {"float": "f", "long double": "l"}.get(type.real.c, "")


class Helpers:
    """The functions that the expressions of one file need."""

    wraps_by_itself = True  # Whether the compiler has been told that signed integers wrap.
    linkage = "static inline"

    def __init__(self, thresholds: Thresholds) -> None:
        self.thresholds = thresholds
        self.definitions: dict[str, str] = {}

    def spelling(self, op: Op, type: Type) -> str:
        spelling = op.spelling(type)
        assert spelling is not None, f"{op} has no C form for {type}"
        fields = {"T": type.c, "R": type.real.c, "f": _suffix(type), "bits": 8 * type.size}
        text = Template(spelling).substitute(fields)
        if type.kind == "i" and not self.wraps_by_itself and op.name in _NEGATING:
            unsigned = f"(u{type.c})a"
            return text.replace("-a", f"({type.c})-{unsigned}").replace("*= a", f"*= {unsigned}")
        return text

    def own_function(self, op: Op, type: Type) -> str | None:
        """The name of a function that takes the place of the operation's spelling."""
        return None

    def function(self, op: Op, types: tuple[Type, ...]) -> str:
        """The start of a call of the helper for `op`, up to its first operand."""
        name = f"hr_{op.name}_{types[0].name}"
        name += "".join(f"_{other.name}" for other in types[1:] if other is not types[0])
        takes_call = op.name.startswith("checked_")
        if name not in self.definitions:

            def inner(found: re.Match[str]) -> str:
                count = getattr(OPS[found[1]].evaluate, "nin", 2)
                return self.function(OPS[found[1]], types[:1] * count)

            body = re.sub(r"@(\w+)\(", inner, self.spelling(op, types[0]))
            body = body if "return" in body else f"return {body};"
            parameters = ["hr_call *call"] * takes_call
            parameters += (f"{type.c} {x}" for type, x in zip(types, "abcd", strict=False))
            result = f"{self.linkage} {op.result(*types).c}"
            head = f"{result} {name}({', '.join(parameters)})"
            self.definitions[name] = f"{head} {{\n    {body}\n}}"
        return f"{name}(call, " if takes_call else f"{name}("


def enclosed(code: Code, at_least: int) -> str:
    return code[0] if code[1] >= at_least else f"({code[0]})"


class ExpressionPrinter:
    """Prints the expressions of one statement. `declare` gives a subexpression a name before it."""

    def __init__(
        self,
        helpers: Helpers,
        symbol: Callable[[Symbol], str],
        element: Callable[[Load, "ExpressionPrinter"], str],
    ) -> None:
        self.helpers, self.symbol, self.element = helpers, symbol, element
        self.named: dict[Expr, str] = {}

    def share(self, roots: list[Expr], declare: Callable[[Type, str], str]) -> None:
        """Names what is used twice or is long, and the sides of a `where`, which C would skip."""
        parts, certain = subexpressions(*roots), set(roots)
        uses = Counter(operand for x in parts for operand in x.operands)
        eager: set[Expr] = set()
        for x in reversed(parts):
            if x in certain:
                certain.update(x.operands[:1] if is_op(x, "select") else x.operands)
            if is_op(x, "where"):
                eager.update(side for side in x.operands[1:] if side.loads)
        for x in parts:
            is_safe = x in certain or not (x.loads or x.may_overflow)
            if is_safe and isinstance(x, Apply | Load) and x not in roots:
                text = self.text(x)
                if (
                    x in eager
                    or len(text) > _LONGEST_LINE
                    or (uses[x] > 1 and isinstance(x, Apply))
                ):
                    self.named[x] = declare(x.type, text)

    def text(self, x: Expr) -> str:
        return self.code(x)[0]

    def code(self, x: Expr) -> Code:
        if x in self.named:
            return self.named[x], ATOM
        match x:
            case Const():
                text = literal(x.value, x.type)
                return text, PREFIX if text[0] in "-(" else ATOM
            case Symbol():
                return self.symbol(x), ATOM
            case Load() if x.type is BOOL:  # Stored as bytes, which C compilers vectorize better.
                return f"{self.element(x, self)} != 0", _PRECEDENCE["!="]
            case Load():
                return self.element(x, self), ATOM
            case Polynomial():
                terms = (
                    (c, [enclosed(self.code(y), PREFIX) for y in m]) for m, c in x.terms.items()
                )
                return join_terms((_wrapped(c), factors) for c, factors in terms), SUM
        assert isinstance(x, Apply)
        return self._apply(x)

    def _apply(self, x: Apply) -> Code:
        operands = [self.code(operand) for operand in x.operands]
        first = x.operands[0].type
        if _is_blend(x, self.helpers.thresholds):
            start = self.helpers.function(OPS["blend"], (x.type, x.type, BOOL))
            return f"{start}{operands[1][0]}, {operands[2][0]}, {operands[0][0]})", ATOM
        if is_op(x, "where", "select"):
            parts = (enclosed(operand, CONDITIONAL + 1) for operand in operands)
            return "{} ? {} : {}".format(*parts), CONDITIONAL
        if is_op(x, "cast", "narrow"):
            return _cast(operands[0], first, x.type)
        divisor = value_of(x.operands[-1]) if first.kind == "i" and first.size == 8 else None
        if (
            is_op(x, "floor_divide", "remainder")
            and divisor
            and divisor > 0
            and divisor.bit_count() == 1
        ):
            tail = f"& {divisor - 1}" if is_op(x, "remainder") else f">> {divisor.bit_length() - 1}"
            return f"{enclosed(operands[0], PREFIX)} {tail}", CONDITIONAL + 1
        if own := self.helpers.own_function(x.op, first):
            return f"{own}({', '.join(text for text, _ in operands)})", ATOM
        spelling = self.helpers.spelling(x.op, first)
        is_signed = first.kind == "i" and first.size >= 4 and first is not INDEX
        must_wrap = is_signed and not self.helpers.wraps_by_itself and is_op(x, *_WRAPPING)
        if must_wrap:
            operands[0] = f"(u{first.c}){enclosed(operands[0], PREFIX)}", PREFIX
        if (infix := _INFIX.fullmatch(spelling)) and infix[1] in _PRECEDENCE:
            level = _PRECEDENCE[infix[1]]
            left = enclosed(operands[0], level if level >= SUM else SUM)
            code = f"{left} {infix[1]} {enclosed(operands[1], max(level + 1, SUM))}", level
        elif prefix := _PREFIX.fullmatch(spelling):
            code = prefix[1] + enclosed(operands[0], ATOM), PREFIX
        else:
            call = _CALL.fullmatch(spelling)
            start = (
                f"{call[1]}("
                if call
                else self.helpers.function(x.op, tuple(y.type for y in x.operands))
            )
            return start + ", ".join(text for text, _ in operands) + ")", ATOM
        is_promoted = must_wrap or (x.type.is_integer and x.type.size < 4)
        return (f"({x.type.c}){enclosed(code, PREFIX)}", PREFIX) if is_promoted else code


def _is_blend(x: Expr, thresholds: Thresholds) -> bool:
    """Whether this picks between cheap integers by bits of data, which no branch would predict."""
    if not is_op(x, "select") or not x.type.is_integer:
        return False
    condition, *sides = x.operands
    is_safe = not any(y.may_overflow or any(load.operands for load in y.loads) for y in sides)
    is_cheap = is_safe and operation_cost(*sides) <= thresholds.costliest_blend
    tests = ("bitwise_and", "remainder", "right_shift")
    return is_cheap and any(is_op(y, *tests) for y in subexpressions(condition))


def _wrapped(coefficient: int) -> int:
    return (coefficient + 2**63) % 2**64 - 2**63


def _cast(code: Code, source: Type, target: Type) -> Code:
    if source.c == target.c:
        return code
    if source is FLOAT16:
        return _cast((f"hr_float_of_half({code[0]})", ATOM), FLOAT32, target)
    if target is FLOAT16:  # As in NumPy, only a double is not first rounded to a float.
        wide = FLOAT64 if source.real is FLOAT64 else FLOAT32
        return f"hr_half_of_{wide.c}({_cast(code, source, wide)[0]})", ATOM
    if target is BOOL:
        return f"{enclosed(code, SUM)} != 0", _PRECEDENCE["!="]
    text = enclosed(code, PREFIX)
    if source.is_inexact and target.is_integer and target.size <= 4 and target.dtype != np.int32:
        text = f"(int{64 if target.size == 4 else 32}_t){text}"  # So that it wraps, as in NumPy.
    elif source.kind == "f" and target.dtype == np.uint64:  # And so that a negative one does.
        return f"{text} < 0 ? (uint64_t)(int64_t){text} : (uint64_t){text}", CONDITIONAL
    return f"({target.c}){text}", PREFIX


def literal(value: object, type: Type) -> str:
    if type is BOOL:
        return "true" if value else "false"
    if isinstance(value, int):
        if value == -(2**63):
            return "INT64_MIN"
        if type is INDEX and abs(value) < 2**15:
            return str(value)
        return f"{value}{'u' * (type.kind == 'u' and type.size >= 4)}{'ll' * (type.size == 8)}"
    assert isinstance(value, np.inexact)
    if type.kind == "c":
        parts = (literal(part, type.real) for part in (value.real, value.imag))
        return f"HR_COMPLEX({type.real.c}, {', '.join(parts)})"
    if type is FLOAT16:
        return f"hr_half_of_float({literal(np.float32(value), FLOAT32)})"
    if not np.isfinite(value):
        return f"({type.c}){'NAN' if value != value else 'INFINITY' if value > 0 else '-INFINITY'}"
    return f"{value!s}{_suffix(type)}"
