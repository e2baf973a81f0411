"""Keeps in scalars the elements that a loop comes back to.

An element may be the same in every iteration, or be one that an earlier iteration has stored. A C
compiler dares not keep either in a register, and the analysis knows more of scalars than of arrays.
"""

from dataclasses import replace

from headrace.analysis.conflicts import is_straight
from headrace.analysis.regions import are_apart
from headrace.analysis.updates import as_update
from headrace.expr import Expr, Load, Symbol, less, replacing, substitute
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    For,
    Let,
    Loop,
    Map,
    Memlet,
    Tasklet,
    Trait,
    all_loads,
    block_memlets,
    effects,
    holds_only,
    rewrite_block,
    splice,
    walk,
)
from headrace.transforms.core.base import Context, Cursor, Policy
from headrace.transforms.primitives.storage import is_fixed, promote


class ScalarPromotion(Policy):
    """loop k: if d < b[i]: b[i] = d    ->    s = b[i];  loop k: if d < s: s = d;  b[i] = s"""

    candidates = Loop

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        if cursor.is_in_map or not effects(loop).is_pure or not holds_only(loop, Trait.BRANCH):
            return None  # In a map, another iteration may be the one that sets the element.
        stores = [x for x in walk(loop.body) if isinstance(x, Tasklet) and x.target.operands]
        for element in dict.fromkeys(x.target for x in stores if not as_update(x)):
            with context.attempt():
                return cursor.replace(promote(context, loop, element), revisit=True)
        return None


class ScalarReplacement(Policy):
    """loop j: a[j] = f(a[j - 1])    ->    loop j: a[j] = carry = f(carry)"""

    candidates = Loop

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        if holds_only(loop, Trait.BRANCH | Trait.CHECK | Trait.ARRAY):
            for store in (x for x in loop.body if isinstance(x, Tasklet)):
                if earlier := _earlier_elements(store, loop, context):
                    return cursor.replace(_carried(loop, store, earlier, context), revisit=True)
        return None


class LoadHoisting(Policy):
    """map j: if a[j] < 0: a[j] = b[k]    ->    let v = b[k];  map j: if a[j] < 0: a[j] = v

    A fixed element that is read only under a condition would keep the map out of vectors.
    """

    candidates = Map
    _needs = Trait.BRANCH
    _suits_streams = False

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        branches = tuple(x for x in loop.body if isinstance(x, Branch) and is_straight(loop))
        writes = [memlet for memlet in block_memlets(loop.body) if memlet.is_write]
        names: dict[Expr, Symbol] = {
            x: context.names.symbol(x.container, x.type)
            for x in all_loads(branches)
            if is_fixed(context, x, loop)
            if not any(context.dependences.between(writes, [Memlet.of(x, False)], loop))
        }
        if names:
            lets = [Let(symbol, load, source=loop.source) for load, symbol in names.items()]
            body = rewrite_block(loop.body, replacing({**names}))
            cursor.replace([*lets, replace(loop, body=body)])


def _earlier_elements(store: Tasklet, loop: For, context: Context) -> list[Expr]:
    """What `store` wrote one, two and more iterations earlier, as far as the loop reads that."""
    target, name = store.target, store.target.container
    distances = range(1, context.thresholds.farthest_carried_value + 1)
    earlier = [substitute(target, {loop.symbol: loop.symbol - k}) for k in distances]
    read = all_loads(loop.body)
    while earlier and earlier[-1] not in read:
        earlier.pop()
    is_closed = len(target.loads) == 1 and target.symbols <= effects(loop).symbols | {loop.symbol}
    if store.wcr or not (earlier and is_closed) or name not in effects(loop).writes:
        return []
    others = (x for x in loop.body if x is not store)
    if context.dependences.is_shared(name) or any(name in effects(x).writes for x in others):
        return []
    context.facts.enter(loop)
    is_safe = (
        isinstance(x, Load) and are_apart(x, target) and context.is_inside(x) for x in earlier
    )
    return earlier if all(is_safe) else []


def _carried(loop: For, store: Tasklet, earlier: list[Expr], context: Context) -> Block:
    source, name, type = store.source, store.target.container, store.target.type
    context.record("carry", loop, *earlier)
    carries = [context.allocate(name, type) for _ in earlier]
    new, *olds = (context.names.symbol(name, type) for _ in range(len(earlier) + 1))
    passing = (
        Tasklet(x.at(), y, source=source) for x, y in zip(carries, (new, *olds), strict=False)
    )
    storing = Let(new, store.value, source=source), replace(store, value=new), *passing
    body = splice(loop.body, lambda x: storing if x is store else (x,))
    body = rewrite_block(body, replacing(dict(zip(earlier, olds, strict=True))))
    reads = (Let(y, x.at(), source=source) for x, y in zip(carries, olds, strict=True))
    firsts = (substitute(x, {loop.symbol: loop.start}) for x in earlier)
    starts = (Tasklet(x.at(), y, source=source) for x, y in zip(carries, firsts, strict=True))
    return (
        *(Alloc(x, source=source) for x in carries),
        Branch(less(loop.start, loop.stop), tuple(starts), source=source),
        replace(loop, body=(*reads, *body)),
    )
