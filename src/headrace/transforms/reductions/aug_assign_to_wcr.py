"""Turns an update of an element into a write with conflict resolution.

s[k] = s[k] + a[i]     ->     s[k] <add>= a[i]
"""

from headrace.ir import For, Tasklet
from headrace.transforms.core.base import Cursor, Refusal, Transformation
from headrace.transforms.loops.loop_to_map import as_update


class AugAssignToWCR(Transformation):
    candidates = Tasklet

    def apply(self, cursor: Cursor) -> None:
        node = cursor.node
        assert isinstance(node, Tasklet)
        if node.wcr or all(x.container != node.target.container for x in node.value.loads):
            return
        loops = [x for x in cursor.ancestors if isinstance(x, For)]
        outermost, strict = loops[0] if loops else None, cursor.context.settings.strict
        # Whoever asks for this takes the liberty, unless the update is plainly a scalar's clock.
        is_plain = not node.target.operands and node.value.loads == (node.target,)
        update = as_update(node, outermost, strict, keeps_clocks=is_plain)
        if node.target in update.value.loads:
            raise Refusal(f"it uses the old value of {node.target} more than once")
        cursor.replace([update])
