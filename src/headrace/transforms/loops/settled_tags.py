"""Gives a loop a simpler second half, from where a variable has taken its final type.

loop j in 0:n:                            loop j in 0:n:
  x = select(tag == 0, ..., ...)            if tag == 1: settled = j; break
  tag = select(wins, 1, tag)        ->      ...
                                          loop j in settled:n: x = ...
"""

from dataclasses import replace

from headrace.expr import (
    INDEX,
    Const,
    Expr,
    Load,
    Symbol,
    equal,
    is_op,
    maximum,
    subexpressions,
    substitute,
)
from headrace.ir import (
    Alloc,
    Branch,
    Container,
    For,
    Leave,
    Let,
    Loop,
    Region,
    Tasklet,
    clone,
    effects,
    replace_symbols,
    walk,
)
from headrace.transforms.core.base import Cursor, Transformation


class SettledTags(Transformation):
    candidates = Loop

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Loop)
        seen, source = effects(loop), loop.source
        is_large = seen.size > context.thresholds.largest_settled_loop
        if is_large or any(isinstance(x, For) for x in walk(loop.body)):
            return
        written = (context.containers[name] for name in sorted(seen.writes))
        tags = (x.at() for x in written if x.type is INDEX and not x.shape)
        if not (found := next(filter(None, (_final_value(loop, x) for x in tags)), None)):
            return
        read, value = found
        names = context.names
        settled, label = Container(names.fresh("settled"), INDEX), names.fresh("unsettled")
        stop = Tasklet(settled.at(), loop.symbol, source=source), Leave(label, source=source)
        test = Branch(equal(read.value, value), stop, source=source)
        first = replace(loop, body=(test, *loop.body))
        start, rest = names.symbol("start"), (x for x in loop.body if x is not read)
        body = replace_symbols(rest, {read.symbol: value})
        second = replace(loop, start=maximum(start, loop.start), body=body)  # So it is in range.
        context.containers[settled.name] = settled
        cursor.replace(
            [
                Alloc(settled, source=source),
                Tasklet(settled.at(), loop.stop, source=source),
                Region(label, (first,), source=source),
                Let(start, settled.at(), source=source),
                *clone((second,), names, {}),
            ]
        )


def _final_value(loop: Loop, tag: Load) -> tuple[Let, Expr] | None:
    """Where an iteration reads the tag, and a value that it never changes."""
    users = [node for node in loop.body if effects(node).touches(tag.container)]
    if len(users) != 2 or not isinstance(read := users[0], Let) or read.value is not tag:
        return None
    if not isinstance(write := users[1], Tasklet) or write.wcr:
        return None
    known: dict[Symbol, Expr] = {}
    for let in (x for x in loop.body if isinstance(x, Let) and x.symbol.type is INDEX):
        # Two reads of what the loop changes look alike, and may differ.
        if effects(let).reads.isdisjoint(effects(loop).writes):
            known[let.symbol] = substitute(let.value, known)
    new = substitute(write.value, known)
    if not is_op(new, "select"):
        return None
    for value in (x for x in subexpressions(new) if isinstance(x, Const) and x.type is INDEX):
        if substitute(new, {read.symbol: value}) is value:
            return read, value
    return None
