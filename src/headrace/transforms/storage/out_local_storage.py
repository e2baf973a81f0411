"""Lets a loop write to a dense transient, which is copied to the array afterwards.

                                            alloc b_local[32]
map i in 32*t:minimum(32*t + 32, n):  ->    map i in ...: b_local[i - 32*t] = ...
  b[i] = ...                                b[32*t:minimum(32*t + 32, n)] = Copy(b_local[...])

The transient starts as a copy of the array, unless the loop overwrites all of it without reading.
"""

from collections.abc import Sequence

from headrace.analysis.footprints import hull
from headrace.analysis.regions import overwrites
from headrace.ir import Block, For, Memlet
from headrace.library import Copy
from headrace.transforms.core.base import Context, Refusal
from headrace.transforms.storage.local_storage import Local, LocalStorage


class OutLocalStorage(LocalStorage):
    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        if not (writes := [memlet for memlet in accesses if memlet.is_write]):
            raise Refusal(f"the loop only reads {local.array.name}, so it needs InLocalStorage")
        written = hull(writes, local.array, context.facts)
        is_overwritten = overwrites(loop, local.array, context.facts, written)
        outer, inner = local.windows(written)
        back = Copy((inner,), (outer,), source=loop.source)
        return () if is_overwritten else (local.copy_in(),), (back,)
