"""Gathers a loop's conflicting writes in a transient, and resolves them into the array once.

                                   alloc c_local[4];  map j in 0:4: c_local[j] = 0
map k:                             map k:
  map j in 4*t:4*t + 4:     ->       map j in 4*t:4*t + 4: c_local[j - 4*t] <add>= ...
    c[j] <add>= ...                map j in 0:4: c[4*t + j] <add>= c_local[j]
"""

from collections.abc import Sequence

from headrace.expr import Const, Op, identity
from headrace.ir import Block, For, Memlet, elementwise
from headrace.transforms.core.base import Context, Refusal
from headrace.transforms.storage.local_storage import Local, LocalStorage


class AccumulateTransient(LocalStorage):
    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        total, name, source = local.container, local.array.name, loop.source
        op, *others = dict.fromkeys(memlet.wcr for memlet in accesses)
        if op is None or None in others:
            raise Refusal(f"not every use of {name} in the loop is a conflict-resolving write")
        if others:
            raise Refusal(f"the loop resolves conflicts in {name} in more than one way")
        if not isinstance(op, Op):
            raise Refusal(
                f"the custom resolution of {name} has no identity, and cannot be regrouped"
            )
        start = identity(op, total.type)
        if op.name == "add" and total.type.is_inexact:
            start = -total.type.dtype.type(0)  # Adding 0.0 would change an element that is -0.0.
        (outer, inner), names, nothing = (
            local.windows(local.box),
            context.names,
            Const(start, total.type),
        )
        reset = elementwise(names, total.shape, total.at, lambda *_: nothing, source, total.order)
        order = local.array.order
        return reset, elementwise(names, outer.shape, outer.at, inner.at, source, order, op)
