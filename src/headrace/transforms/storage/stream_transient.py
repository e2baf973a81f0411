"""Gathers a loop's pushes in a stream of its own, which is passed on at once.

map t:                        map t:
  map i: s.push(a[t, i])  ->    alloc s_local;  map i: s_local.push(a[t, i])
                                s.push(s_local)

Applied inside a parallel map, as here, its threads meet at the shared stream once per iteration.
"""

from dataclasses import dataclass, replace
from functools import partial

from headrace.ir import Alloc, Block, For, Push, effects, replace_elements, stem, walk
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.core.options import first_possible, require_name
from headrace.transforms.primitives.storage import windows_on


@dataclass(frozen=True)
class StreamTransient(Transformation):
    """`stream` is by default the first that suits."""

    stream: str | None = None

    candidates = For

    def _check_options(self) -> None:
        require_name("stream", self.stream)

    def apply(self, cursor: Cursor[For]) -> None:
        loop = cursor.node
        pushes = (node for node in walk(loop.body) if isinstance(node, Push))
        streams = [x for push in pushes if (x := push.outputs[0].container) in effects(loop).writes]
        gathered = partial(_gathered, loop, cursor.context)
        cursor.replace(first_possible(gathered, streams, self.stream, "streams that it pushes to"))


def _gathered(loop: For, context: Context, name: str) -> Block:
    for node, window in windows_on(loop.body, name):
        if not isinstance(node, Push) or window in node.inputs:
            raise Refusal(f"{node.title} in the loop must see all that has been pushed to {name}")
    if effects(loop).exits:
        raise Refusal(f"the loop may be left before its pushes reach {name}")
    shared = context.containers[name]
    local = replace(shared, name=context.names.fresh(f"{stem(name)}_local"))
    context.containers[local.name] = local
    return (
        Alloc(local, source=loop.source),
        *replace_elements((loop,), name, lambda _: local.at()),
        Push((local.whole,), (shared.whole,), source=loop.source),
    )
