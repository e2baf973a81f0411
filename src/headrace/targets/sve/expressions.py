"""Expressions in intrinsics. What is the same in all lanes is computed as a scalar."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from string import Template

from headrace.expr import (
    BOOL,
    INDEX,
    ONE,
    OPS,
    Apply,
    Expr,
    Load,
    Polynomial,
    Symbol,
    index,
    is_op,
    polynomial,
    subexpressions,
)
from headrace.expr.elementary import TRIGONOMETRIC
from headrace.expr.elementary.angles import HUGE_ANGLE
from headrace.targets.c.expressions import ExpressionPrinter
from headrace.targets.c.printer import FunctionPrinter, stored_type
from headrace.targets.host.elementary import HostHelpers
from headrace.targets.sve import operations
from headrace.targets.sve.lanes import Lanes
from headrace.targets.sve.registers import Registers

_LONGEST_OPERAND = 44


class VectorExpressions:
    """Prints the expressions of one statement, for the lanes of `predicate`."""

    def __init__(
        self, function: FunctionPrinter, lanes: Lanes, predicate: str, *roots: Expr
    ) -> None:
        self.function, self.lanes, self.predicate = function, lanes, predicate
        self.registers = Registers(lanes.bits)
        self._uses = Counter(operand for x in subexpressions(*roots) for operand in x.operands)
        self._named: dict[Expr, str] = {}

    def text(self, x: Expr) -> str:
        if x in self._named:
            return self._named[x]
        if not self.lanes.vary(x) and self._named.keys().isdisjoint(x.loads):
            return self.registers.broadcast(x.type, self.function.expression(x))
        if x.type is INDEX and (slope := self._slope(x)) is not None:
            return f"svindex_s64({self.function.expression(x)}, {self.function.expression(slope)})"
        match x:
            case Symbol():
                return self.function.names[x.name]
            case Load() if x.container in self.lanes.private:
                return self.function.names[x.container]
            case Load():
                return self.registers.load(x.type, self.predicate, *self.place(x))
            case Polynomial():
                return self._polynomial(x)
        assert isinstance(x, Apply)
        return self._apply(x)

    def name(self, x: Expr, name: str) -> None:
        """Has the vector `name` stand for `x`."""
        self._named[x] = name

    def operand(self, x: Expr, is_repeated: bool = False) -> str:
        """Its text, or if that is long or needed again, a name for it."""
        text = self.text(x)
        is_shared = is_repeated or (self._uses[x] > 1 and self.lanes.vary(x))
        if not text.isidentifier() and (is_shared or len(text) > _LONGEST_OPERAND):
            name = self._named[x] = self.function.names.fresh("v")
            self.function.line(f"const {self.registers.type(x.type)} {name} = {text};")
        return self._named.get(x, text)

    def place(self, element: Load) -> tuple[str, str]:
        """A pointer, and unless the lanes' elements follow each other there, their offsets."""
        first, stride, offsets = self.lanes.address(element)
        pointer = f"&{self.function.variable(element.container)}[{self.function.expression(first)}]"
        if offsets is not None:
            return pointer, self.operand(offsets)
        steps = f"svindex_s{self.lanes.bits}(0, {self.function.expression(stride)})"
        return pointer, "" if stride is ONE else steps

    def _slope(self, x: Expr) -> Expr | None:
        return self.lanes.slope(x) if self._named.keys().isdisjoint(x.loads) else None

    def _polynomial(self, x: Expr) -> str:
        def combined(name: str, texts: list[str]) -> str:
            return reduce(lambda a, b: f"sv{name}_x({self.predicate}, {a}, {b})", texts)

        even = {m: c for m, c in x.terms.items() if self._slope(polynomial({m: c})) is not None}
        terms = [
            combined("mul", [self.operand(y) for y in (*monomial, *[index(c)] * (c != 1))])
            for monomial, c in x.terms.items()
            if monomial not in even
        ]
        return combined("add", [*terms, *([self.operand(polynomial(even))] if even else [])])

    def _apply(self, x: Apply) -> str:
        first, registers = x.operands[0], self.registers
        if is_op(x, "cast", "narrow"):
            operand = self.operand(first, first.type.kind == "c")
            return registers.converted(first.type, x.type, self.predicate, operand)
        if is_op(x, "select") and any(map(_must_be_reached, x.operands[1:])):
            return self._selection(x)
        if is_op(x, "select", "where"):
            return registers.selected(x.type, *map(self.operand, x.operands))
        cheap = operations.without_division(x, registers.bits)
        if (spelling := cheap or operations.spelling(x.op, first.type)) is None:
            operands = ", ".join(map(self.operand, x.operands))
            return f"{self._lane_by_lane(x)}(call, {self.predicate}, {operands})"
        fields = {
            name: self.operand(y, len(re.findall(rf"\${name}\b", spelling)) > 1)
            for name, y in zip("abc", x.operands, strict=False)
        }
        sizes = {"bits": registers.bits, "size": 8 * first.type.size}
        text = Template(spelling).substitute(
            fields | sizes, p=self.predicate, t=registers.suffix(first.type), T=first.type.c
        )
        may_wrap = x.type.is_integer and not cheap and is_op(x, *operations.WRAPPING)
        return registers.wrapped(x.type, self.predicate, text) if may_wrap else text

    def _selection(self, x: Apply) -> str:
        """Computes each side only for the lanes that pick it, and not at all if there are none."""
        function, p, condition = self.function, self.predicate, self.operand(x.operands[0], True)
        result = self._named[x] = function.names.fresh("picked")
        zero = self.registers.broadcast(x.type, "0")
        function.line(f"{self.registers.type(x.type)} {result} = {zero};")
        for side, combination in zip(x.operands[1:], ("svand_z", "svbic_z"), strict=True):
            picking = function.names.fresh("picking")
            function.line(f"const svbool_t {picking} = {combination}({p}, {p}, {condition});")
            with function.braces(f"if ({self.registers.any(picking)})"), self._under(picking):
                merged = self.registers.selected(x.type, picking, self.text(side), result)
                function.line(f"{result} = {merged};")
        return result

    @contextmanager
    def _under(self, predicate: str) -> Iterator[None]:
        outer = self.predicate, self._named
        self.predicate, self._named = predicate, dict(self._named)
        yield
        self.predicate, self._named = outer

    def _lane_by_lane(self, x: Apply) -> str:
        """A function that applies the scalar operation to each active lane."""
        registers, helpers = self.registers, self.function.unit.helpers
        symbols = tuple(Symbol(name, y.type) for name, y in zip("abcd", x.operands, strict=False))
        types = "_".join(dict.fromkeys(y.type.name for y in symbols))
        name = f"hr_{x.op.name}_{types}_lanes{registers.bits}"
        if name in helpers.definitions:
            return name
        scalars = ExpressionPrinter(helpers, lambda y: f"{y.name}_at[k]", self.function.element)
        body = []
        for y in (*symbols, Symbol("active", BOOL)):
            body.append(f"{stored_type(y.type)} {y.name}_at[{registers.most}];")
            body.append(registers.store(y.type, registers.everywhere, f"{y.name}_at", y.name))
        body += [
            f"{stored_type(x.type)} result[{registers.most}];",
            *self._each_lane(Apply(x.op, symbols, x.type), scalars),
            f"return {registers.load(x.type, 'active', 'result')};",
        ]
        parameters = ", ".join(f"{registers.type(y.type)} {y.name}" for y in symbols)
        head = f"{registers.type(x.type)} {name}(hr_call *call, svbool_t active, {parameters})"
        lines = (f"    {line}" for line in body)
        helpers.definitions[name] = "\n".join([f"static inline {head} {{", *lines, "}"])
        return name

    def _each_lane(self, x: Apply, scalars: ExpressionPrinter) -> list[str]:
        """The C compiler makes vectors again of a loop over one of our own definitions."""
        each, helpers = f"for (int k = 0; k < {self.registers.count}; k++)", scalars.helpers
        one_by_one = "if (active_at[k]) result[k] = {};"
        if not (isinstance(helpers, HostHelpers) and helpers.has_own(x.op, x.operands[0].type)):
            return [f"{each} {one_by_one.format(scalars.text(x))}"]
        is_angle = x.op.name in TRIGONOMETRIC
        quick = Apply(OPS[f"quick_{x.op.name}"], x.operands, x.type) if is_angle else x
        with helpers.inlining():
            lines = ["#pragma omp simd", f"{each} result[k] = {scalars.text(quick)};"]
        if is_angle:
            limit = HUGE_ANGLE[8 * x.type.size]
            lines.append(f"if (HR_RARE(svptest_any(active, svacge(active, a, {limit}))))")
            lines.append(f"    {each} {one_by_one.format(scalars.text(x))}")
        return lines


def _must_be_reached(x: Expr) -> bool:
    """Whether computing it in vain could fault or overflow."""
    return x.may_overflow or any(load.operands for load in x.loads)
