"""Gives a map's reductions accumulators of their own, which live in registers.

Each level of a nest sums into its own, and long innermost sums go block by block, so that errors
grow no faster than in pairwise summation.
"""

from collections.abc import Callable
from dataclasses import replace

from headrace.expr import COMPLEX128, FLOAT64, OPS, Apply, Expr, Load, Op, Type, cast, less
from headrace.ir import Block, Branch, Map, Node, Tasklet, splice


def is_inexact_sum(op: Op, type: Type) -> bool:
    return op.name == "add" and type.is_inexact


def widened(op: Op, type: Type) -> Type:
    wide = COMPLEX128 if type.kind == "c" else FLOAT64
    return wide if is_inexact_sum(op, type) and wide.holds(type) else type


def retargeted(block: Block, target: Callable[[Load], Load | None]) -> Block:
    """`block` with each update sent to the element that `target` gives for it, if any."""

    def redirected(node: Node) -> Block:
        if isinstance(node, Tasklet) and (new := target(node.target)) is not None:
            return (replace(node, target=new, value=_for_accumulator(node.value, new.type)),)
        return (node,)

    return splice(block, redirected)


def _for_accumulator(term: Expr, type: Type) -> Expr:
    """A `narrow` marks precision that the program did not ask for, which lanes may do without."""
    is_widened = type is not term.type and type.holds(term.type)
    return Apply(OPS["narrow"], (term,), type) if is_widened else cast(term, type)


def written_back(loop: Map, target: Load, total: Expr, op: Op) -> Block:
    """Adds `total` to `target`, which need only exist if the map has iterations."""
    store = (Tasklet(target, cast(total, target.type), op, source=loop.source),)
    if not target.operands:
        return store
    return (Branch(less(loop.start, loop.stop), store, source=loop.source),)
