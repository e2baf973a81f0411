"""The reductions of a vector loop, in forms that both gcc and clang run in vectors."""

from string import Template
from typing import NamedTuple

from headrace.expr import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    Const,
    Load,
    Op,
    Symbol,
    Type,
    apply,
    identity,
)
from headrace.ir import effects, nodes, walk
from headrace.targets.c.expressions import ExpressionPrinter, literal
from headrace.targets.c.printer import FunctionPrinter, stored_type

_BUILT_IN = {
    "add": "+", "multiply": "*", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
_EXTREMES = {"python_min": ("least", "<", "MAX"), "python_max": ("greatest", ">", "MIN")}

# clang finds the extreme of floats in vectors only if it may assume that there are no NaNs. So it
# compares integers that are in the same order, among which a NaN is the last to win.
_KEY = Template("""\
#ifdef __clang__
typedef int${bits}_t ${name}_key;
static inline ${name}_key ${name}_key_of($T x) {
    union { $T value; int${bits}_t bits; } same = {x};
    return x != x ? $last : same.bits ^ (same.bits >> ($bits - 1) & INT${bits}_MAX);
}
static inline $T ${name}_value_of(${name}_key key) {
    union { int${bits}_t bits; $T value; } same = {key ^ (key >> ($bits - 1) & INT${bits}_MAX)};
    return same.value;
}
#else
typedef $T ${name}_key;
#define ${name}_key_of(x) (x)
#define ${name}_value_of(key) (key)
#endif
static inline ${name}_key $name(${name}_key a, ${name}_key b) { return b $beats a ? b : a; }
#pragma omp declare reduction($name : ${name}_key : omp_out = $name(omp_out, omp_in)) \
initializer(omp_priv = ${name}_key_of($start))""")


class Reduction(NamedTuple):
    clause: str  # Of `omp simd`.
    before: str = ""
    step: str = ""  # In place of the usual statement, with `{}` for the term.
    after: str = ""


def reductions(function: FunctionPrinter, loop: nodes.For) -> dict[Load, Reduction]:
    """By the variable that each updates."""
    updated = {
        x.target: x.wcr
        for x in walk(loop.body)
        if isinstance(x, nodes.Tasklet) and isinstance(x.wcr, Op) and not x.target.operands
    }
    return {
        target: _reduction(function, target, op)
        for target, op in updated.items()
        if target.container in effects(loop).writes
    }


def _reduction(function: FunctionPrinter, target: Load, op: Op) -> Reduction:
    total, type = function.variable(target.container), target.type
    if op.name in _EXTREMES and type in (FLOAT32, FLOAT64):
        return _by_keys(function, target, op)
    if type is BOOL and (spelling := op.spelling(BOOL)) in ("a | b", "a & b", "a ^ b"):
        operator = spelling[2]  # clang does not see that the byte stays 0 or 1.
        clause, step = f"reduction({operator} : {total})", f"{total} {operator}= {{}};"
        return Reduction(clause, f"{total} = {total} != 0;", step)
    if op.name in _BUILT_IN and type.kind in "iuf" and type is not FLOAT16:
        return Reduction(f"reduction({_BUILT_IN[op.name]} : {total})")
    return Reduction(f"reduction({_declared(function, target, op)} : {total})")


def _declared(function: FunctionPrinter, target: Load, op: Op) -> str:
    """The name of a reduction that OpenMP lacks."""
    helpers, type = function.unit.helpers, target.type
    printer = ExpressionPrinter(helpers, lambda x: x.name, function.element)
    combined = printer.text(apply(op, Symbol("omp_out", type), Symbol("omp_in", type)))
    name = f"hr_{op.name}_{type.name}"
    helpers.definitions[f"{name} reduction"] = (
        f"#pragma omp declare reduction({name} : {stored_type(type)} : omp_out = {combined}) "
        f"initializer(omp_priv = {_identity(op, type)})"
    )
    return name


def _by_keys(function: FunctionPrinter, target: Load, op: Op) -> Reduction:
    helpers, type, bits = function.unit.helpers, target.type, 8 * target.type.size
    extreme, beats, last = _EXTREMES[op.name]
    name, start = f"hr_{extreme}_{type.name}", _identity(op, type)
    helpers.definitions[name] = _KEY.substitute(
        name=name, T=type.c, bits=bits, beats=beats, last=f"INT{bits}_{last}", start=start
    )
    total, key = function.variable(target.container), function.names.fresh(extreme)
    return Reduction(
        f"reduction({name} : {key})",
        f"{name}_key {key} = {name}_key_of({start});",
        f"{key} = {name}({key}, {name}_key_of({{}}));",
        f"{total} = {helpers.function(op, (type, type))}{total}, {name}_value_of({key}));",
    )


def _identity(op: Op, type: Type) -> str:
    return literal(Const(identity(op, type), type).value, type)
