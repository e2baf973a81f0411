"""Makes once, before a loop, the checks that would come out the same in every iteration.

loop j in 0:n:                         if 0 < n:
  let k = rows[i]                        let k = rows[i]
  check k < m               ->           check k < m
  a[k, j] = 0                            loop j in 0:n: a[k, j] = 0
"""

from dataclasses import replace

from headrace.expr import less
from headrace.ir import Branch, Check, For, Let, Node, effects
from headrace.transforms.base import Cursor, Transformation


class CheckHoisting(Transformation):
    candidates = For
    inner_first = True

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, For)
        if not any(isinstance(node, Check) for node in loop.body):
            return
        fixed = set(effects(loop).symbols)
        changing = context.dependences.with_aliases(effects(loop).writes)
        hoisted: list[Node] = []
        for node in loop.body:
            seen = effects(node)
            is_outside = seen.reads <= effects(loop).reads and changing.isdisjoint(seen.reads)
            if isinstance(node, Let | Check) and is_outside and seen.symbols <= fixed:
                hoisted.append(node)
                fixed.update([node.symbol] if isinstance(node, Let) else [])
            elif not seen.is_pure or context.exposes(node):
                break  # It may end the loop first, vouch for what follows, or show its writes.
        if any(isinstance(node, Check) for node in hoisted):
            rest = replace(loop, body=tuple(node for node in loop.body if node not in hoisted))
            runs = less(loop.start, loop.stop)
            guarded = Branch(runs, (*hoisted, rest), source=loop.source)
            cursor.replace(guarded.then if context.facts.proves(runs) else [guarded])
