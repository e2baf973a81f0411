"""Reads once what a node and later ones read, with no write between.

b[i] = a[i] + 1                     let v = a[i];  b[i] = v + 1
c[i] = a[i] * 2             ->      c[i] = v * 2

s = Copy(a[0:n])                    s = Copy(a[0:n])
t = Copy(a[0:n])            ->      t = Copy(s)
"""

from collections.abc import Iterator
from functools import partial

from headrace.expr import Expr, Load, is_op, replacing
from headrace.ir import (
    Block,
    Branch,
    Check,
    Let,
    Memlet,
    Node,
    Tasklet,
    computed,
    effects,
    map_reads,
    splice,
    walk,
)
from headrace.library import Copy
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.storage.copies import Move, as_move, disturbs

_READERS = (Tasklet, Let, Branch, Check)


class DuplicateReadRemoval(Transformation):
    """Its candidate is the node that reads first."""

    candidates = Node

    def apply(self, cursor: Cursor) -> None:
        if move := as_move(cursor.node):
            _share_window(move, cursor)
        elif isinstance(cursor.node, _READERS):
            _share_elements(cursor)


def _share_window(move: Move, cursor: Cursor) -> None:
    context, disturber = cursor.context, None
    for position in range(cursor.index + 1, len(cursor.nodes)):
        node = cursor.nodes[position]
        if disturber is None and any(disturbs(node, x.memlet(False), context) for x in move):
            disturber = node
        if (again := as_move(node)) and again.origin == move.origin:
            if disturber is not None:
                names = " or ".join(window.container for window in move)
                raise Refusal(f"{disturber.title} may change {names} before the second copy")
            copy = Copy((move.target,), (again.target,), source=node.source)
            return cursor.replace_ahead(position, copy)
    return None


def _share_elements(cursor: Cursor) -> None:
    first, context = cursor.node, cursor.context
    lets, reasons = [], []
    evaluated = [first.condition] if isinstance(first, Check) else computed(first)
    for load in dict.fromkeys(load for x in evaluated for load in _sure_reads(x)):
        readers = [
            k for k in range(cursor.index, len(cursor.nodes)) if _reads(cursor.nodes[k], load)
        ]
        if len(readers) < 2:
            continue
        span, memlet = range(cursor.index, readers[-1] + 1), Memlet.of(load, False)
        stop = next((k for k in span if disturbs(cursor.nodes[k], memlet, context)), span.stop)
        # A tasklet reads before it writes.
        shared = [k for k in readers if k < stop or (k == stop and not cursor.nodes[k].BLOCKS)]
        if len(shared) < 2:
            reasons.append(f"{cursor.nodes[stop].title} may change {load} between its reads")
            continue
        lets.append(Let(context.names.symbol(load.container, load.type), load, source=first.source))
        for k in shared:
            (cursor.nodes[k],) = splice((cursor.nodes[k],), partial(_reading, lets[-1]))
    if lets:
        cursor.replace([*lets, cursor.node])
    elif reasons:
        raise Refusal("; ".join(reasons))


def _sure_reads(x: Expr) -> Iterator[Load]:
    """The elements with fixed indices that evaluating `x` always reads."""
    pending, seen = [x], set()
    while pending:
        if (x := pending.pop()) not in seen and x.loads:
            seen.add(x)
            if isinstance(x, Load) and len(x.loads) == 1:
                yield x
            pending += x.operands[:1] if is_op(x, "select") else x.operands[::-1]


def _reads(node: Node, load: Load) -> bool:
    inside = walk((node,), lambda x: load.container in effects(x).reads)
    return any(load in x.loads for n in inside if isinstance(n, _READERS) for x in computed(n))


def _reading(let: Let, node: Node) -> Block:
    is_reader = isinstance(node, _READERS)
    return (map_reads(node, replacing({let.value: let.symbol})) if is_reader else node,)
