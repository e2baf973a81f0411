"""Keeps in a scalar what one iteration stores and the next one reads.

    loop j:                                 carry[] = a[start - 1]
      a[j] = f(a[j - 1])          ->        loop j:
                                              let v = f(carry[]);  a[j] = v;  carry[] = v

A recurrence then waits for its arithmetic alone, and not for memory as well.
"""

from dataclasses import replace

from headrace.expr import Load, bottom_up, less, substitute, value_of
from headrace.ir import (
    Alloc,
    Branch,
    Check,
    Container,
    Let,
    Loop,
    Node,
    Tasklet,
    computed,
    effects,
    rewrite_block,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Transformation
from headrace.transforms.storage.invariant_reads import is_in_range


class CarriedValues(Transformation):
    candidates = Loop

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Loop)
        if not all(isinstance(x, Tasklet | Let | Branch | Check | Alloc) for x in walk(loop.body)):
            return
        for store in loop.body:
            if (
                isinstance(store, Tasklet)
                and (previous := _previous(store, loop, context)) is not None
            ):
                cursor.replace(_carried(loop, store, previous, context), revisit=True)
                return


def _previous(store: Tasklet, loop: Loop, context: Context) -> Load | None:
    """The element that `store` wrote one iteration earlier, if the loop reads it."""
    target, name = store.target, store.target.container
    previous = substitute(target, {loop.symbol: loop.symbol - 1})
    assert isinstance(previous, Load)
    moves = any(value_of(x - y) for x, y in zip(target.operands, previous.operands, strict=True))
    is_closed = len(target.loads) == 1 and target.symbols <= effects(loop).symbols | {loop.symbol}
    if store.wcr or not (moves and is_closed) or name not in effects(loop).writes:
        return None
    others = (x for x in loop.body if x is not store)
    if context.dependences.is_shared(name) or any(name in effects(x).writes for x in others):
        return None
    if not any(previous in x.loads for node in walk(loop.body) for x in computed(node)):
        return None
    context.facts.enter(loop)
    return previous if is_in_range(previous, context) else None


def _carried(loop: Loop, store: Tasklet, previous: Load, context: Context) -> list[Node]:
    source, name, type = store.source, store.target.container, previous.type
    carry = Container(context.names.fresh(name), type)
    context.containers[carry.name] = carry
    old, new = (context.names.symbol(name, type) for _ in range(2))
    body: list[Node] = []
    for node in loop.body:
        if node is store:
            body += Let(new, store.value, source=source), replace(store, value=new)
            body.append(Tasklet(carry.at(), new, source=source))
        else:
            body.append(node)
    rewritten = rewrite_block(body, bottom_up(lambda x: old if x is previous else x))
    first = Tasklet(carry.at(), substitute(previous, {loop.symbol: loop.start}), source=source)
    return [
        Alloc(carry, source=source),
        Branch(less(loop.start, loop.stop), (first,), source=source),
        replace(loop, body=(Let(old, carry.at(), source=source), *rewritten)),
    ]
