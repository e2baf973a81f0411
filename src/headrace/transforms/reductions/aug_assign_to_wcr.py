"""Turns an update of an element into a write with conflict resolution.

s[k] = s[k] + a[i]     ->     s[k] <add>= a[i]
"""

from headrace.analysis.updates import as_update, order_matters
from headrace.ir import For, Tasklet
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class AugAssignToWCR(Transformation):
    candidates = Tasklet

    def apply(self, cursor: Cursor[Tasklet]) -> None:
        node = cursor.node
        if node.wcr or all(x.container != node.target.container for x in node.value.loads):
            return
        if (update := as_update(node)) is None:
            raise Refusal("it is not one associative operation on the old value")
        outermost = next((x for x in cursor.ancestors if isinstance(x, For)), None)
        # Whoever asks for this takes the liberty, unless the update is plainly a scalar's clock.
        is_plain = not node.target.operands and node.value.loads == (node.target,)
        if reason := order_matters(update, outermost, cursor.context.settings.strict, is_plain):
            raise Refusal(reason)
        if node.target in update.value.loads:
            raise Refusal(f"it uses the old value of {node.target} more than once")
        cursor.replace([update])
