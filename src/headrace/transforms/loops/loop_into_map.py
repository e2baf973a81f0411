"""Moves a loop into the map that is its body, where each of the map's iterations stands alone.

    loop k:                                        map i:
      map i, j: a[i, j, k] += a[i, j, k - 1]  ->     loop k:
                                                       map j: a[i, j, k] += a[i, j, k - 1]

Threads then start once, and each keeps its slice in cache from one `k` to the next.
"""

from dataclasses import replace

from headrace.analysis.strides import stride_cost
from headrace.ir import For, Let, Loop, Map, State, block_memlets, effects
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class MoveLoopIntoMap(Transformation):
    candidates = Loop
    _suits_streams = False
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Loop)
        *lets, inner = [node for node in loop.body if not isinstance(node, State)] or [loop]
        if not isinstance(inner, Map) or not all(isinstance(node, Let) for node in lets):
            if context.is_requested:
                raise Refusal("its body is not one map; fuse its maps, or apply LoopToMap inside")
            return
        if not (inner.start.symbols | inner.stop.symbols) <= effects(loop).symbols:
            raise Refusal("the range of the map changes from one iteration to the next")
        if effects(loop).errors:
            raise Refusal("another iteration could fail first")
        if effects(loop).calls_back:
            raise Refusal("native code with hidden state would run in another order")
        if not any(isinstance(node, For) for node in inner.body):
            accesses = set(block_memlets(inner.body))
            outer, own = (
                stride_cost(accesses, x.symbol, context.containers) for x in (loop, inner)
            )
            if not (0 < outer < own or context.settings.machine.is_gpu):
                context.advise_against("the map is better as the vector loop")
        swapped = replace(inner, body=(replace(loop, body=(*lets, *inner.body)),))
        for dependence in context.dependences.carried(swapped):
            reason = f"the map would carry a {dependence}"
            if not dependence.is_reduction or context.settings.strict:
                raise Refusal(reason)
            context.advise_against(reason)
        cursor.replace([swapped])
