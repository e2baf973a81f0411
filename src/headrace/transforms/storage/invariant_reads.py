"""Reads before an innermost map the fixed elements that its body reads only under a condition.

    map j: if a[j] < 0: a[j] = b[k]     ->     let v = b[k];  map j: if a[j] < 0: a[j] = v

A C compiler dares not, and so gives up on vectors.
"""

from dataclasses import replace

from headrace.expr import Expr, Load, Symbol, all_of, at_most, bottom_up, less
from headrace.ir import (
    Branch,
    For,
    Let,
    Map,
    Memlet,
    Tasklet,
    block_memlets,
    computed,
    effects,
    rewrite_block,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Transformation


class InvariantReads(Transformation):
    candidates = Map
    _suits_streams = False

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if not all(isinstance(node, Tasklet | Let | Branch) for node in walk(loop.body)):
            return
        branches = tuple(node for node in loop.body if isinstance(node, Branch))
        loads = (load for node in walk(branches) for x in computed(node) for load in x.loads)
        names: dict[Expr, Symbol] = {
            load: context.names.symbol(load.container, load.type)
            for load in dict.fromkeys(loads)
            if _can_read_early(load, loop, context)
        }
        if names:
            lets = [Let(symbol, load, source=loop.source) for load, symbol in names.items()]
            body = rewrite_block(loop.body, bottom_up(lambda x: names.get(x, x)))
            cursor.replace([*lets, replace(loop, body=body)])


def is_in_range(load: Load, context: Context) -> bool:
    pairs = zip(load.operands, context.containers[load.container].shape, strict=True)
    return all(context.facts.proves(all_of([at_most(0, i), less(i, n)])) for i, n in pairs)


def _can_read_early(load: Load, loop: For, context: Context) -> bool:
    if len(load.loads) > 1 or not load.symbols <= effects(loop).symbols:
        return False
    writes = [memlet for memlet in block_memlets(loop.body) if memlet.is_write]
    conflicts = context.dependences.between(writes, [Memlet.of(load, False)], loop)
    return is_in_range(load, context) and next(conflicts, None) is None
