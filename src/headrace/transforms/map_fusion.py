"""Joins a map to an earlier one of the same extent with which it shares data.

    map i in 0:n: t[i] = f(a[i])            map i in 0:n:
    map j in 0:n: b[j] = g(t[j])     ->       t[i] = f(a[i])
                                              b[i] = g(t[i])

Nodes between the two move before or after the result, as their dependences require.
"""

from dataclasses import replace

from headrace.analysis import Dependences, operation_cost
from headrace.expr import Symbol
from headrace.expr.ops import LIBRARY_CALL
from headrace.ir import (
    Alloc,
    For,
    Let,
    Map,
    Node,
    Tasklet,
    View,
    block_memlets,
    computed,
    effects,
    replace_symbols,
    walk,
)
from headrace.transforms.base import Context, Cursor, Refusal, Transformation

_SEARCH_DISTANCE = 96
_LARGEST_MAP = 200


class MapFusion(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        second, context = cursor.node, cursor.context
        assert isinstance(second, Map)
        own, needed = _Needs(context.dependences), _Needs(context.dependences)
        own.add(second)
        before: list[Node] = []
        after: list[Node] = []
        refusal = None
        for position in reversed(range(max(cursor.index - _SEARCH_DISTANCE, 0), cursor.index)):
            first = cursor.nodes[position]
            is_blocked = needed.must_follow(first)
            if isinstance(first, Map) and not is_blocked and _share_data(first, second, context):
                try:
                    fused = _fused(first, second, context.dependences)
                except Refusal as reason:
                    refusal = refusal or reason
                else:
                    cursor.replace([*before[::-1], fused, *after[::-1]], position, revisit=True)
                    return
            if effects(first).exits or effects(first).calls_back:
                break
            if is_blocked or own.must_follow(first):
                needed.add(first)
                before.append(first)
            else:
                after.append(first)
        if refusal is not None:
            raise refusal


class _Needs:
    """What a set of nodes needs of those before them."""

    def __init__(self, dependences: Dependences) -> None:
        self.dependences = dependences
        self.touched: set[str] = set()
        self.written: set[str] = set()
        self.symbols: set[Symbol] = set()
        self.is_empty, self.raises = True, False

    def add(self, node: Node) -> None:
        seen = effects(node)
        self.touched |= self.dependences.with_aliases(seen.reads | seen.writes)
        self.written |= self.dependences.with_aliases(seen.writes)
        self.symbols |= seen.symbols
        self.is_empty, self.raises = False, self.raises or bool(seen.errors)

    def must_follow(self, node: Node) -> bool:
        seen = effects(node)
        if seen.errors and (self.raises or not (self.is_empty or isinstance(node, Map))):
            return (
                True  # What follows a check may rely on it; what a map's checks find stays in it.
            )
        if isinstance(node, Let) and node.symbol in self.symbols:
            return True
        if isinstance(node, Alloc | View) and node.container.name in self.touched:
            return True
        return not (self.touched.isdisjoint(seen.writes) and self.written.isdisjoint(seen.reads))


def _share_data(first: Map, second: Map, context: Context) -> bool:
    one, other = effects(first), effects(second)
    shared = (one.reads | one.writes) & (other.reads | other.writes)
    return any(context.containers[name].shape for name in shared if name in context.containers)


def _fused(first: Map, second: Map, dependences: Dependences) -> Map:
    if first.extent is not second.extent:
        raise Refusal(f"the extents {first.extent} and {second.extent} differ")
    if effects(first).size + effects(second).size > _LARGEST_MAP:
        raise Refusal("the map would be too large")
    errors = effects(first).errors, effects(second).errors
    if all(errors) and len(errors[0] | errors[1]) > 1:
        raise Refusal("another exception could be raised first")
    if _loses_vectors(first, second) or _loses_vectors(second, first):
        raise Refusal("only one of the two can run in vectors")
    body = replace_symbols(second.body, {second.symbol: first.symbol - first.start + second.start})
    for dependence in dependences.between(block_memlets(first.body), block_memlets(body), first):
        if dependence.distance != (0, 0) and not dependence.is_reduction:
            raise Refusal(f"there is a {dependence}")
    return replace(first, body=first.body + body)


def _loses_vectors(costly: Map, other: Map) -> bool:
    def is_plain(loop: Map) -> bool:
        return all(isinstance(node, Tasklet | Let | Alloc) for node in loop.body)

    if not is_plain(costly) or is_plain(other) or any(isinstance(x, For) for x in walk(other.body)):
        return False
    return operation_cost(*(x for node in costly.body for x in computed(node))) >= LIBRARY_CALL
