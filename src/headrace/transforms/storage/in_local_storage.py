"""Copies what a loop reads of an array into a dense transient, and reads it there.

                                            alloc a_local[32]
map i in 32*t:minimum(32*t + 32, n):  ->    a_local[...] = Copy(a[32*t:minimum(32*t + 32, n)])
  ... = a[i]                                map i in ...: ... = a_local[i - 32*t]
"""

from collections.abc import Sequence

from headrace.ir import Block, For, Memlet
from headrace.transforms.core.base import Context, Refusal
from headrace.transforms.storage.local_storage import Local, LocalStorage


class InLocalStorage(LocalStorage):
    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        if any(memlet.is_write for memlet in accesses):
            raise Refusal(f"the loop writes {local.array.name}, so it needs OutLocalStorage")
        return (local.copy_in(),), ()
