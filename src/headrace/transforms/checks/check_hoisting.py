"""Makes once, before a loop, the checks that would come out the same in every iteration.

loop j in 0:n:                         if 0 < n:
  let k = rows[i]                        let k = rows[i]
  check k < m               ->           check k < m
  a[k, j] = 0                            loop j in 0:n: a[k, j] = 0
"""

from dataclasses import replace

from headrace.expr import less
from headrace.ir import Block, Branch, Check, For, Let, Node, Trait, effects
from headrace.transforms.checks.failure_flags import without_checks
from headrace.transforms.core.base import Context, Cursor, Policy


class CheckHoisting(Policy):
    candidates = For
    inner_first = True
    _needs = Trait.CHECK

    def apply(self, cursor: Cursor[For]) -> None:
        loop = cursor.node
        if (block := with_hoisted_checks(loop, cursor.context)) != (loop,):
            cursor.replace(block)


def with_hoisted_checks(loop: For, context: Context, is_known_to_pass: bool = False) -> Block:
    """If it `is_known_to_pass`, the checks before it only tell the facts, and those in it go."""
    fixed = set(effects(loop).symbols)
    changing = context.dependences.changed_by(loop)
    hoisted: list[Node] = []
    for node in loop.body if any(isinstance(x, Check) for x in loop.body) else ():
        seen = effects(node)
        is_outside = seen.reads <= effects(loop).reads and changing.isdisjoint(seen.reads)
        if isinstance(node, Let | Check) and is_outside and seen.symbols <= fixed:
            hoisted.append(node)
            fixed.update([node.symbol] if isinstance(node, Let) else [])
        elif not is_known_to_pass and (not seen.is_pure or context.exposes(node)):
            break  # It may end the loop first, vouch for what follows, or show its writes.
    if not any(isinstance(node, Check) for node in hoisted):
        return without_checks(loop) if is_known_to_pass else (loop,)
    rest = replace(loop, body=tuple(node for node in loop.body if node not in hoisted))
    block = *hoisted, *(without_checks(rest) if is_known_to_pass else (rest,))
    runs = less(loop.start, loop.stop)
    return block if context.facts.proves(runs) else (Branch(runs, block, source=loop.source),)
