"""Adds products with one rounding and one instruction, everywhere in a loop or a map.

loop k: c[i] <add>= a[k] * b[k, i]     ->     loop k: c[i] = fma(a[k], b[k, i], c[i])

Unlike the other transformations, it changes the last bits even of a sum of two terms.
"""

from dataclasses import replace

from headrace.analysis import Dependences
from headrace.analysis.conflicts import conflicted
from headrace.expr import FLOAT32, FLOAT64, OPS, Expr, apply, is_op
from headrace.ir import Block, For, Map, Node, Tasklet, rewrite_nodes
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class FusedMultiplyAdd(Transformation):
    candidates = For

    def apply(self, cursor: Cursor) -> None:
        if cursor.context.settings.strict:
            raise Refusal("a strict program rounds every product")
        dependences = cursor.context.dependences
        (new,) = rewrite_nodes(
            [cursor.node], lambda x, y: (_fused(x, y, dependences),), around=cursor.ancestors
        )
        if new is cursor.node:
            raise Refusal("nothing in it adds a product of float32 or float64 to an element")
        cursor.replace([new])


def _fused(node: Node, around: Block, dependences: Dependences) -> Node:
    if not isinstance(node, Tasklet):
        return node
    term, name = _term(node), node.target.container
    if term is None or term.type not in (FLOAT32, FLOAT64) or not is_op(term, "multiply"):
        return node
    for loop in (x for x in around if isinstance(x, Map) and node.wcr):
        if dependences.is_shared(name):
            raise Refusal(f"{name} has other names, through which iterations of a map may meet")
        if name in conflicted(loop, dependences):
            raise Refusal(f"iterations of the map {loop.symbol} meet in {name}; make it a loop")
    return replace(node, value=apply("fma", *term.operands, node.target), wcr=None)


def _term(node: Tasklet) -> Expr | None:
    """What the tasklet adds to its target."""
    if node.wcr is not None:
        return node.value if node.wcr is OPS["add"] else None
    if not is_op(node.value, "add") or node.target not in node.value.operands:
        return None
    first, second = node.value.operands
    return second if first is node.target else first
