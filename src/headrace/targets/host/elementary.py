"""Prints the definitions of `expr/elementary` as C functions, for the processor that calls."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from headrace.expr import Op, Type, elementary
from headrace.expr.elementary.angles import HUGE_ANGLE, SMALL_ANGLE
from headrace.expr.elementary.steps import STEPS, Number, in_order, typed
from headrace.ir.thresholds import Thresholds
from headrace.targets.c.expressions import Helpers


class HostHelpers(Helpers):
    """A vector loop must inline a definition. Elsewhere the C compiler may keep it a function."""

    def __init__(self, thresholds: Thresholds, headers: dict[str, None], is_strict: bool) -> None:
        super().__init__(thresholds)
        self._headers, self._is_strict = headers, is_strict
        self._inlines = False

    @contextmanager
    def inlining(self) -> Iterator[None]:
        self._inlines = True
        yield
        self._inlines = False

    def has_own(self, op: Op, type: Type) -> bool:
        """Strict code calls the C library, as Python does. It has only exact quick forms."""
        is_allowed = not self._is_strict or op.name.startswith("quick_")
        return is_allowed and elementary.is_defined(op.name, type.dtype)

    def own_function(self, op: Op, type: Type) -> str | None:
        if not self.has_own(op, type):
            return None
        self._headers["elementary.h"] = None
        return self._define(op.name, type, self._inlines and op.name in elementary.DEFINITIONS)

    def _define(self, operation: str, type: Type, is_inline: bool) -> str:
        name, width = f"hr_{'inline_' * is_inline}{operation}_{type.name}", 8 * type.size
        if name in self.definitions:
            return name
        if operation in elementary.TRIGONOMETRIC:
            small, quick, huge = (
                self._define(f"{x}_{operation}", type, False) for x in ("small", "quick", "huge")
            )
            body = f"""{{
    if (__builtin_fabs(a) < {SMALL_ANGLE}) return {small}(a);
    return HR_RARE(__builtin_fabs(a) >= {HUGE_ANGLE[width]}) ? {huge}(a) : {quick}(a);
}}"""
        else:
            body = _body(elementary.traced(operation, width), is_inline)
        linkage = "HR_IN_LANES" if is_inline else "HR_PURE"
        linkage += " __attribute__((noinline))" * operation.startswith("huge_")
        parameters = ", ".join(f"{type.c} {x}" for x in "ab"[: elementary.arity(operation)])
        self.definitions[name] = f"{linkage} {type.c} {name}({parameters}) {body}"
        return name


def _body(result: Number, is_inline: bool) -> str:
    names: dict[Number, str] = {}
    variables: dict[tuple[str, str], str] = {}  # By type and value, so that equal steps merge.
    tables: dict[tuple[int, ...], str] = {}
    for x in in_order(result):
        operands, width = [names[y] for y in x.operands], x.format.width
        if not operands:
            names[x] = "ab"[x.value] if x.step == "argument" else _literal(x)
            continue
        if x.step == "look_up":
            value = f"{tables.setdefault(x.value, f'table{len(tables)}')}[{operands[0]}]"
        elif x.step == "where" and is_inline:
            value = f"HR_BLEND({width}, {', '.join(operands)})"
        else:
            value = STEPS[x.step].c.format(*operands, w=width, f="f" * (width == 32))
        type = {"f": "float" if width == 32 else "double", "u": f"uint{width}_t", "b": "bool"}
        names[x] = variables.setdefault((type[x.kind], value), f"t{len(variables)}")
    lines = [
        *(
            f"static const uint64_t {y}[] = {{{', '.join(map(hex, x))}}};"
            for x, y in tables.items()
        ),
        *(f"const {type} {name} = {value};" for (type, value), name in variables.items()),
        f"return {names[result]};",
    ]
    return "{\n" + "".join(f"    {line}\n" for line in lines) + "}"


def _literal(x: Number) -> str:
    value, is_single = typed(x, x.value), x.format.width == 32
    if x.kind == "u":
        return f"{value:{'d' if value < 256 else '#x'}}{'u' if is_single else 'ull'}"
    if math.isfinite(value):
        text = f"{abs(value)!s}{'f' * is_single}"
    else:
        text = "NAN" if math.isnan(value) else "INFINITY"
    return f"(-{text})" if value < 0 else text
