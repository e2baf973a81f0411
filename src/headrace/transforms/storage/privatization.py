"""Gives each iteration of a loop its own copy of a scratch array that it fills before it reads.

alloc t[m]                       loop i:
loop i:                            alloc t[m]
  map j: t[j] = ...       ->       map j: t[j] = ...
  ... = t[k]                       ... = t[k]
"""

from dataclasses import replace

from headrace.analysis import Facts
from headrace.expr import ZERO, Expr, Load
from headrace.ir import (
    Alloc,
    Block,
    Check,
    Container,
    For,
    Let,
    Loop,
    Node,
    Tasklet,
    computed,
    effects,
    replace_elements,
    unnest,
    walk,
)
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class Privatization(Transformation):
    candidates = Alloc

    def apply(self, cursor: Cursor) -> None:
        alloc, context = cursor.node, cursor.context
        assert isinstance(alloc, Alloc)
        old = alloc.container
        if not old.shape or context.dependences.is_shared(old.name):
            return
        last = cursor.last_use(old.name)
        if last <= cursor.index or not isinstance(outermost := cursor.nodes[last], Loop):
            return
        if any(old.name in effects(node).reads for node in cursor.nodes[cursor.index + 1 : last]):
            return
        new = replace(old, name=context.names.fresh(old.name))

        def privatized(loop: For) -> For | None:
            """The innermost loop that can own the array does."""
            context.facts.enter(loop)
            users = [node for node in loop.body if effects(node).touches(old.name)]
            if len(users) == 1 and isinstance(users[0], Loop) and (inner := privatized(users[0])):
                return replace(loop, body=tuple(inner if x is users[0] else x for x in loop.body))
            if not _fills_before_reading(loop.body, old, context.facts):
                return None
            body = replace_elements(loop.body, old.name, lambda x: new.at(*x.operands))
            return replace(loop, body=(replace(alloc, container=new), *body))

        if old.name not in effects(outermost).reads or not (loop := privatized(outermost)):
            raise Refusal(f"an iteration may read what another left in {old.name}")
        context.containers[new.name] = new
        cursor.replace_ahead(last, loop)
        cursor.replace([alloc])


def _fills_before_reading(body: Block, container: Container, facts: Facts) -> bool:
    name = container.name
    leaves = (node for node in walk(body) if not node.BLOCKS and effects(node).touches(name))
    if not all(isinstance(node, Tasklet | Let | Check) for node in leaves):
        return False
    filled = ZERO  # A one-dimensional array is written up to here.
    for node in body:
        if not effects(node).touches(name):
            continue
        loops, inner = unnest(node, For)
        stores = [x.target for x in inner if isinstance(x, Tasklet) and _is_store(x, name)]
        extents: dict[Expr, Expr] = {loop.symbol: loop.stop for loop in loops if loop.start is ZERO}
        is_whole = not effects(node).exits and any(_covers(x, extents, container) for x in stores)
        if (
            is_whole
            and len(loops) == len(extents) == len(container.shape)
            and name not in effects(node).reads
        ):
            return True
        if len(container.shape) > 1:
            return False
        if (reached := _advance(node, name, filled, facts)) is None:
            return False
        filled = reached
    return True


def _is_store(node: Node, name: str) -> bool:
    return isinstance(node, Tasklet) and node.target.container == name and not node.wcr


def _covers(store: Load, extents: dict[Expr, Expr], container: Container) -> bool:
    is_distinct = len(set(store.operands)) == len(store.operands)
    return is_distinct and tuple(map(extents.get, store.operands)) == container.shape


def _advance(node: Node, name: str, filled: Expr, facts: Facts) -> Expr | None:
    """How far the array is written after `node`; None if that may read beyond what is."""
    if isinstance(node, For) and not effects(node).exits:
        stores = (
            x.target.operands[0] for x in node.body if isinstance(x, Tasklet) and _is_store(x, name)
        )
        if any(index - node.symbol + node.start is filled for index in stores):
            facts.enter(node)
            reached: Expr | None = filled + node.symbol - node.start
            for inner in node.body:
                reached = None if reached is None else _advance(inner, name, reached, facts)
            return None if reached is None else filled + node.extent
    for inner in walk((node,)):
        if isinstance(inner, For):
            facts.enter(inner)
        reads = [load for x in computed(inner) for load in x.loads]
        reads += [inner.target] if isinstance(inner, Tasklet) and inner.wcr else []
        for index in (load.operands[0] for load in reads if load.container == name):
            if not facts.proves_nonnegative(filled - 1 - index):
                return None
    is_next = (
        isinstance(node, Tasklet) and _is_store(node, name) and node.target.operands[0] is filled
    )
    return filled + int(is_next)
