"""Turns a running `max`, `min` or `if x > best: best = x` of floats into a reduction.

    loop i:                                       let first = best[]
      let old = best[]                            loop i:
      best[] = select(old < x, x, old)     ->       best[] <maximum>= where(isnan(x), -inf, x)
      kind[] = select(old < x, 1, kind[])         kind[] = select(first < best[], 1, kind[])

`kind` is the front end's record of whether the variable still holds its first Python type.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from headrace.expr import (
    FLOAT32,
    FLOAT64,
    OPS,
    Const,
    Expr,
    apply,
    is_op,
    neutral,
)
from headrace.ir import (
    Block,
    Let,
    Loop,
    Node,
    Tasklet,
    computed,
    effects,
    walk,
    with_blocks,
)
from headrace.transforms.core.base import Context, Cursor, Transformation


class RunningExtreme(Transformation):
    candidates = Loop

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        if effects(loop).exits:
            return
        for block in (x for node in walk((loop,)) for x in node.blocks):
            for store in _scalar_stores(block, loop, context):
                if nodes := _rewritten(loop, block, store, context):
                    cursor.replace(nodes, revisit=True)
                    return


def _scalar_stores(block: Block, loop: Node, context: Context) -> Iterator[Tasklet]:
    """Choices stored to scalars that outlive the loop."""
    for node in block:
        if isinstance(node, Tasklet) and not (node.wcr or node.target.operands):
            name = node.target.container
            is_watched = not effects(loop).is_pure and context.exposes(node)
            if name in effects(loop).writes and not (
                is_watched or context.dependences.is_shared(name)
            ):
                yield node


def _rewritten(loop: Node, block: Block, store: Tasklet, context: Context) -> Block:
    best, source = store.target, store.source
    if best.type not in (FLOAT32, FLOAT64):
        return ()
    lets: dict[Expr, Let] = {x.symbol: x for x in block if isinstance(x, Let)}

    def defined(x: Expr) -> Expr:
        return lets[x].value if x in lets else x

    choice = defined(store.value)
    if not is_op(choice, "select") or (choice.loads and choice is not store.value):
        return ()
    wins, new, old = choice.operands
    test = defined(wins)
    if defined(old) is not best or old not in lets or not is_op(test, "less"):
        return ()
    if set(test.operands) != {old, new} or (test.loads and test is not wins):
        return ()
    op = OPS["maximum" if test.operands[0] is old else "minimum"]
    nothing = neutral(op, best.type)
    edits: dict[Node, Block] = {
        store: (replace(store, wcr=op, value=apply("where", apply("isnan", new), nothing, new)),)
    }
    first = context.names.symbol(best.container, best.type)
    has_won = apply("less", *((first, best) if op.name == "maximum" else (best, first)))
    after: list[Node] = []
    dropped = [store.value, wins, old]
    for flag in _scalar_stores(block, loop, context):
        value = defined(flag.value)
        if is_op(value, "select") and value.operands[0] is wins and not test.loads:
            _, raised, kept = value.operands
            if isinstance(raised, Const) and defined(kept) is flag.target:
                edits[flag] = ()
                dropped += flag.value, kept
                after.append(replace(flag, value=apply("select", has_won, raised, flag.target)))
    edits |= {lets[x]: () for x in dropped if x in lets}

    def edited(node: Node) -> Node:
        if block in node.blocks:
            kept = tuple(y for x in block for y in edits.get(x, (x,)))
            return with_blocks(node, (kept if x is block else x for x in node.blocks))
        return with_blocks(node, (map(edited, x) for x in node.blocks))

    result = edited(loop)
    uses = Counter(
        name
        for node in walk((result,))
        for name in (
            *(load.container for x in computed(node) for load in x.loads),
            *(() if node.BLOCKS else effects(node).writes),
        )
    )
    flags = (x.target.container for x in after if isinstance(x, Tasklet))
    if uses[best.container] != 1 or any(uses[name] for name in flags):
        return ()
    if not effects(result).symbols <= effects(loop).symbols:
        return ()  # Something else needs the value so far.
    tie = Tasklet(best, apply("select", has_won, best, first), source=source)  # 0.0 against -0.0
    return Let(first, best, source=source), result, *after, tie
