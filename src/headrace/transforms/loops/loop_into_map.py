"""Moves a loop into the map that is its body, where each of the map's iterations stands alone.

    loop k:                                        map i:
      map i, j: a[i, j, k] += a[i, j, k - 1]  ->     loop k:
                                                       map j: a[i, j, k] += a[i, j, k - 1]

Threads then start once, and each keeps its slice in cache from one `k` to the next.
"""

from headrace.analysis.strides import stride_cost
from headrace.ir import For, Let, Loop, Map, State, block_memlets
from headrace.transforms.core.base import Cursor, Policy, Refusal
from headrace.transforms.primitives.ordering import sink
from headrace.transforms.primitives.splitting import in_rounds, needs_rounds


class MoveLoopIntoMap(Policy):
    candidates = Loop
    _suits_streams = False
    inner_first = True

    def apply(self, cursor: Cursor[Loop]) -> None:
        loop, context = cursor.node, cursor.context
        *lets, inner = [node for node in loop.body if not isinstance(node, State)] or [loop]
        if not isinstance(inner, Map) or not all(isinstance(node, Let) for node in lets):
            if context.is_requested:
                raise Refusal("its body is not one map; fuse its maps, or apply LoopToMap inside")
            return None
        if not any(isinstance(node, For) for node in inner.body):
            accesses = set(block_memlets(inner.body))
            outer, own = (
                stride_cost(accesses, x.symbol, context.containers) for x in (loop, inner)
            )
            if not (0 < outer < own or context.machine.is_gpu):
                context.advise_against("the map is better as the vector loop")
        is_free = context.is_requested or cursor.is_in_map or context.machine.is_gpu
        if is_free or not needs_rounds(context, loop):
            return cursor.replace([sink(context, loop)])
        return cursor.replace(in_rounds(context, loop, lambda steps: (sink(context, steps),)))
