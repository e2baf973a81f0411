"""The few steps of which the elementary functions are made, with no branch among them.

A definition is a Python function of `Number`s, which record what is done with them. The record
can be printed as C, and computed here with the very same roundings. Each step is something that
vector units do, so another column in `STEPS` would print it for vector types.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Operand: TypeAlias = "Number | float"


class Format(NamedTuple):
    """A binary floating-point format."""

    width: int
    fraction: int  # The bits after the point.
    bias: int  # Of the exponent.

    def bits_of(self, value: float) -> int:
        return int(np.array(value, f"f{self.width // 8}").view(f"u{self.width // 8}"))

    @property
    def shifter(self) -> float:
        """Adding it rounds a number to a whole one, which is then in the lowest bits of the sum."""
        return math.ldexp(1.5, self.fraction)


FORMATS = {32: Format(32, 23, 127), 64: Format(64, 52, 1023)}


@dataclass(frozen=True, eq=False)
class Number:
    """A float (of kind "f"), an unsigned integer as wide ("u"), or a truth value ("b")."""

    step: str
    operands: tuple["Number", ...]
    kind: str
    format: Format
    value: Any = None  # Of a constant or a table, or the place of an argument.

    def like(self, x: Operand) -> "Number":
        return x if isinstance(x, Number) else Number("constant", (), self.kind, self.format, x)

    def then(self, step: str, *others: Operand, kind: str = "") -> "Number":
        return Number(step, (self, *map(self.like, others)), kind or self.kind, self.format)

    def __add__(self, other: Operand) -> "Number":
        return self.then("add", other)

    def __sub__(self, other: Operand) -> "Number":
        return self.then("subtract", other)

    def __rsub__(self, other: float) -> "Number":
        return self.like(other) - self

    def __mul__(self, other: Operand) -> "Number":
        return self.then("multiply", other)

    def __truediv__(self, other: Operand) -> "Number":
        return self.then("divide", other)

    def __rtruediv__(self, other: float) -> "Number":
        return self.like(other) / self

    def __neg__(self) -> "Number":
        return self.then("negative")

    def __abs__(self) -> "Number":
        return self.then("absolute")

    def __and__(self, other: Operand) -> "Number":
        return self.then("and", other)

    def __or__(self, other: Operand) -> "Number":
        return self.then("or", other)

    def __xor__(self, other: Operand) -> "Number":
        return self.then("xor", other)

    def __lshift__(self, other: Operand) -> "Number":
        return self.then("left_shift", other)

    def __rshift__(self, other: Operand) -> "Number":
        return self.then("right_shift", other)

    def __lt__(self, other: Operand) -> "Number":
        return self.then("less", other, kind="b")

    def __le__(self, other: Operand) -> "Number":
        return self.then("less_equal", other, kind="b")

    def __gt__(self, other: Operand) -> "Number":
        return self.like(other) < self

    def __ge__(self, other: Operand) -> "Number":
        return self.like(other) <= self

    def __bool__(self) -> bool:
        raise TypeError("a definition cannot branch; use `where`")

    def equals(self, other: Operand) -> "Number":
        return self.then("equal", other, kind="b")

    @property
    def bits(self) -> "Number":
        return self.then("bits", kind="u")

    @property
    def as_float(self) -> "Number":
        """The float that has these bits."""
        return self.then("from_bits", kind="f")

    @property
    def sign(self) -> "Number":
        """The sign bit, in its place."""
        return self.bits & 1 << self.format.width - 1

    def flipped(self, sign: "Number") -> "Number":
        return (self.bits ^ sign).as_float

    def converted(self, format: Format) -> "Number":
        """The nearest float to a float, or to an integer that is taken as signed."""
        return Number("convert" if self.kind == "f" else "from_signed", (self,), "f", format)

    def row(self, table: Mapping[int, Sequence[float]]) -> Sequence[float]:
        return table[self.format.width]

    def by_width(self, single: float, double: float) -> float:
        return single if self.format.width == 32 else double


def where(condition: Number, yes: Operand, no: Operand) -> Number:
    """One of two floats. Nest it to combine conditions: GCC 10 does not vectorize their `&`."""
    model = Number("constant", (), "f", condition.format)
    return Number("where", (condition, model.like(yes), model.like(no)), "f", condition.format)


def mad(a: Number, b: Operand, c: Operand) -> Number:
    """a b + c, where it matters little whether the product is rounded."""
    return a.then("mad", b, c)


def fused(a: Number, b: Operand, c: Operand) -> Number:
    """a b + c, with all bits of the product. Where the terms cancel, it is exact."""
    return a.then("fused", b, c)


def sqrt(x: Number) -> Number:
    return x.then("sqrt")


def look_up(table: Sequence[int], place: Number) -> Number:
    return Number("look_up", (place,), "u", place.format, table)


def polynomial(x: Number, terms: Sequence[float], leading: int = 1) -> Number:
    """Horner's rule adds the `leading` terms, which rounds least. The rest are taken in groups,
    so that few steps wait for each other."""
    level, power = [x.like(term) for term in terms[leading:]], x
    while len(level) > 4:
        pairs = [mad(level[k + 1], power, level[k]) for k in range(0, len(level) - 1, 2)]
        level, power = pairs + level[2 * len(pairs) :], power * power
    total = level.pop()
    for term in reversed(level):
        total = mad(total, power, term)
    for first in reversed(terms[:leading]):
        total = mad(total, x, first)
    return total


def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Of NumPy's single or double floats, with one rounding."""
    if not (np.isfinite([a, b, c]).all() and a and b):
        return c if np.isfinite([a, b]).all() and np.isinf(c) else a * b + c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    try:
        near = float(exact)
    except OverflowError:
        return type(a)(math.inf if exact > 0 else -math.inf)
    if isinstance(a, np.float32) and near != exact and not FORMATS[64].bits_of(near) & 1:
        near = math.nextafter(
            near, math.inf if exact > near else -math.inf
        )  # So that it is no tie.
    return type(a)(near)


def _fused_without_instruction(a: Any, b: Any, c: Any) -> Any:
    if isinstance(a, np.float32):
        return np.float64(a) * b + c
    return (a * b + c) + fused_multiply_add(a, b, -(a * b))


class Step(NamedTuple):
    c: str  # `{w}` is the width, and `{f}` its suffix in the math library.
    compute: Callable[..., Any]
    without_fma: Callable[..., Any] | None = None  # If such a processor computes something else.


STEPS = {
    "add": Step("{} + {}", operator.add),
    "subtract": Step("{} - {}", operator.sub),
    "multiply": Step("{} * {}", operator.mul),
    "divide": Step("{} / {}", operator.truediv),
    "negative": Step("-{}", operator.neg),
    "absolute": Step("__builtin_fabs{f}({})", abs),
    "sqrt": Step("__builtin_sqrt{f}({})", np.sqrt),
    "mad": Step("HR_MAD{w}({}, {}, {})", fused_multiply_add, lambda a, b, c: a * b + c),
    "fused": Step("HR_FUSED{w}({}, {}, {})", fused_multiply_add, _fused_without_instruction),
    "and": Step("{} & {}", operator.and_),
    "or": Step("{} | {}", operator.or_),
    "xor": Step("{} ^ {}", operator.xor),
    "left_shift": Step("{} << {}", operator.lshift),
    "right_shift": Step("{} >> {}", operator.rshift),
    "less": Step("{} < {}", operator.lt),
    "less_equal": Step("{} <= {}", operator.le),
    "equal": Step("{} == {}", operator.eq),
    "where": Step("{} ? {} : {}", np.where),
    "bits": Step("hr_bits{w}({})", lambda x: x.view(f"u{x.itemsize}")),
    "from_bits": Step("hr_float{w}({})", lambda x: x.view(f"f{x.itemsize}")),
    "convert": Step("{}", lambda x: x),
    "from_signed": Step("(int64_t){}", lambda x: x.view(np.int64)),
    "high_product": Step("(unsigned __int128){} * {} >> 64", lambda a, b: int(a) * int(b) >> 64),
}


def in_order(result: Number) -> list[Number]:
    """All that it is computed from, each after its operands."""
    seen: dict[Number, None] = {}

    def visit(x: Number) -> None:
        if x not in seen:
            for operand in x.operands:
                visit(operand)
            seen[x] = None

    visit(result)
    return list(seen)


def typed(x: Number, value: Any) -> Any:
    """The value as the NumPy scalar that `x` is."""
    if x.kind == "b":
        return np.bool_(value)
    scalar = np.dtype(f"{x.kind}{x.format.width // 8}").type
    return scalar(int(value) % (1 << x.format.width) if x.kind == "u" else value)


def compute(result: Number, arguments: Sequence[Any], has_fma: bool) -> Any:
    values: dict[Number, Any] = {}
    with np.errstate(all="ignore"):
        for x in in_order(result):
            operands = [values[y] for y in x.operands]
            if x.step in STEPS:
                _, usual, other = STEPS[x.step]
                value = (usual if has_fma else other or usual)(*operands)
            elif x.step == "look_up":
                value = x.value[operands[0]]
            else:
                value = arguments[x.value] if x.step == "argument" else x.value
            values[x] = typed(x, value)
    return values[result]
