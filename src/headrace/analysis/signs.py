"""Which real numbers of a program cannot be negative."""

import math
from functools import cache

from headrace.analysis.reals import ANY_REAL, real_interval
from headrace.expr import Const, Expr, Load, Symbol, is_op
from headrace.ir import Alloc, Graph, Let, Tasklet, View, effects, walk

_KEEP_SIGNS = ("add", "multiply", "maximum", "minimum", "python_max", "python_min", "cast")


def is_never_negative(value: Expr, graph: Graph) -> bool:
    """Whether it is zero, positive or NaN wherever it stands."""
    sources: dict[str, list[Expr]] = {}  # All that a symbol or a transient is ever given.
    unknown: set[str] = set()
    for node in walk(graph.body):
        if isinstance(node, Alloc):
            sources[node.container.name] = []
        elif isinstance(node, View):
            unknown |= node.container.aliases
        elif isinstance(node, Let):
            sources[node.symbol.name] = [node.value]
        elif isinstance(node, Tasklet) and (not node.wcr or node.wcr.name in _KEEP_SIGNS):
            if node.target.container in sources:
                sources[node.target.container].append(node.value)
        elif not node.BLOCKS:
            unknown |= effects(node).writes
    assumed: set[str] = set()  # By induction over the writes.
    pending: list[Expr] = [value]

    @cache
    def holds(x: Expr) -> bool:
        if x.type.kind != "f":
            return x.type.kind in "bu"
        if isinstance(x, Const):
            return bool(x.value >= 0)
        if isinstance(x, Load | Symbol):
            name = x.container if isinstance(x, Load) else x.name
            if name not in assumed:
                assumed.add(name)
                pending.extend(sources.get(name, ()))
            return name in sources and name not in unknown
        if is_op(x, "where", "select"):
            return all(map(holds, x.operands[1:]))
        if real_interval(x, lambda _: ANY_REAL)[0] >= 0:
            return True
        return is_op(x, *_KEEP_SIGNS) and all(map(holds, x.operands))

    while pending:
        if not holds(pending.pop()):
            return False
    return True


def may_be_negative_zero(x: Expr) -> bool:
    if is_op(x, "where", "select"):
        return any(map(may_be_negative_zero, x.operands[1:]))
    if isinstance(x, Const):
        return bool(x.value == 0 and math.copysign(1, x.value) < 0)
    is_square = is_op(x, "multiply") and x.operands[0] is x.operands[1]
    if is_square or is_op(x, "absolute", "fabs", "exp", "hypot"):
        return False
    return not is_op(x, "add") or all(map(may_be_negative_zero, x.operands))
