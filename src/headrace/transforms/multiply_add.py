"""Fuses a product into the sum that takes it, within one array statement.

    c[i] = a[i] * b[i] + d[i]     ->     c[i] = fma(a[i], b[i], d[i])

This is done here, and not by the C compiler, so that a value has the same bits wherever later
rewrites compute it. It is left out where one rounding could show: in `a * b - c * d`, and in
whatever is then compared, rounded or converted.
"""

from collections import Counter
from dataclasses import replace

from headrace.expr import FLOAT32, FLOAT64, Expr, apply, is_op, subexpressions, with_operands
from headrace.ir import Map, Tasklet
from headrace.transforms.base import Cursor, Transformation

_SMOOTH = ("add", "subtract", "multiply", "divide", "negative")


class FuseMultiplyAdd(Transformation):
    candidates = Tasklet

    def apply(self, cursor: Cursor) -> None:
        node, settings = cursor.node, cursor.context.settings
        assert isinstance(node, Tasklet)
        if (
            settings.strict
            or not settings.machine.has_fma
            or node.value.type not in (FLOAT32, FLOAT64)
        ):
            return
        is_in_map = bool(cursor.ancestors) and isinstance(cursor.ancestors[-1], Map)
        if is_in_map and (value := _contracted(node.value)) is not node.value:
            cursor.replace([replace(node, value=value)])


def _contracted(root: Expr) -> Expr:
    parts = subexpressions(root)
    uses = Counter(operand for x in parts for operand in x.operands)

    def visit(x: Expr) -> Expr:
        if not is_op(x, *_SMOOTH) or uses[x] > 1:
            return x
        operands = tuple(map(visit, x.operands))
        products = [k for k, y in enumerate(x.operands) if is_op(y, "multiply")]
        if (
            not is_op(x, "add", "subtract")
            or len(products) != 1
            or uses[x.operands[products[0]]] > 1
        ):
            return with_operands(x, operands)
        (first, second), other = operands[products[0]].operands, operands[1 - products[0]]
        if is_op(x, "subtract"):
            first, other = (
                (apply("negative", first), other)
                if products[0]
                else (first, apply("negative", other))
            )
        return apply("fma", first, second, other)

    return visit(root)
