"""Removes a transient that is only a copy, or is only computed to be copied.

alloc t;  t = Copy(a);  b[i] = f(t[i])     ->     b[i] = f(a[i])
alloc t;  t[i] = f(a[i]);  b = Copy(t)     ->     b[i] = f(a[i])
"""

from collections.abc import Sequence

from headrace.ir import Alloc, For, Loop, Node, Trait, Window, declared_name, effects
from headrace.ir.edit import redirect
from headrace.transforms.core.base import Context, Cursor, Policy, Refusal, Transformation
from headrace.transforms.primitives.storage import require_relocatable
from headrace.transforms.storage.copies import as_move, counterpart, disturbs


class RedundantCopyRemoval(Transformation):
    candidates = Alloc

    def apply(self, cursor: Cursor[Alloc]) -> None:
        alloc, context = cursor.node, cursor.context
        array, name = alloc.container, alloc.container.name
        if not (used := cursor.users(name)):
            return
        span = tuple(cursor.nodes[used[0] : used[-1] + 1])
        require_relocatable(span, name)
        first, last, options = as_move(span[0]), as_move(span[-1]), []
        if first and (home := counterpart(array, first.target, first.origin)):
            options.append((home, span[1:], _require_readable_there))
        if last and (home := counterpart(array, last.origin, last.target)):
            options.append((home, span[:-1], _require_computable_there))
        reasons = []
        for home, rest, require in options:
            try:
                require(name, home, rest, context)
            except Refusal as reason:
                reasons.append(str(reason))
                continue
            cursor.replace_span(used[0], used[-1] + 1, redirect(rest, {name: home}))
            cursor.replace([])
            return
        raise Refusal("; ".join(reasons) or f"no copy of all of {name} is its first or last use")


class CopyElision(Policy):
    """The same for the result of a scan, which no fusion joins with its copy."""

    candidates = Alloc
    _needs = Trait.ARRAY
    _suits_streams = False

    def apply(self, cursor: Cursor[Alloc]) -> None:
        array, context = cursor.node.container, cursor.context
        used = cursor.users(array.name) if array.shape else []
        *rest, last = cursor.nodes[used[0] : used[-1] + 1] if used else [cursor.node]
        is_scan = any(isinstance(x, Loop) and array.name in effects(x).writes for x in rest)
        if is_scan and all(effects(x).is_pure for x in rest) and (move := as_move(last)):
            home = context.containers[move.target.container]
            is_alike = home.order == array.order and move.target.steps == home.whole.steps
            if is_alike and move.origin == array.whole and not as_move(rest[0]):
                RedundantCopyRemoval().apply(cursor)


def _require_readable_there(
    name: str, home: Window, rest: Sequence[Node], context: Context
) -> None:
    for node in rest:
        if name in effects(node).writes:
            raise Refusal(f"{node.title} writes {name} after the copy")
        if disturbs(node, home.memlet(False), context):
            raise Refusal(f"{node.title} may change {home.container} while {name} is in use")


def _require_computable_there(
    name: str, home: Window, rest: Sequence[Node], context: Context
) -> None:
    moves = (move for step in home.steps for move in step)
    needed = {symbol.name for x in (home.first, *moves) for symbol in x.symbols} | {home.container}
    for node in rest:
        if declared_name(node) in needed:
            raise Refusal(f"{declared_name(node)} does not exist yet when {name} is computed")
        # A check outside any loop may be what keeps the copy within bounds.
        if effects(node).exits or (effects(node).errors and not isinstance(node, For)):
            raise Refusal(f"{node.title} may stop the program from reaching the copy of {name}")
        if disturbs(node, home.memlet(True), context):
            raise Refusal(f"{node.title} uses {home.container} while {name} is computed")
