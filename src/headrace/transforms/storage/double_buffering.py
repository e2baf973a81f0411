"""Fills a loop's local transient an iteration ahead, in a second buffer.

                                 alloc t[2, m]
loop i in 0:n:                   if 0 < n: t[0] = Copy(a[0])
  alloc t[m]                     loop i in 0:n:
  t = Copy(a[i])         ->        if i + 1 < n: t[(i + 1) % 2] = Copy(a[i + 1])
  ... = t[j]                       ... = t[i % 2, j]
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from headrace.analysis.regions import overwrites
from headrace.expr import Expr, index, less, remainder
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    For,
    Map,
    Node,
    block_memlets,
    clone,
    declared_name,
    effects,
    memlets,
)
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.core.options import first_possible, require_name
from headrace.transforms.primitives.storage import require_relocatable, widen


@dataclass(frozen=True)
class DoubleBuffering(Transformation):
    """`array` is a transient that only the loop uses, by default the first that suits."""

    array: str | None = None

    candidates = For

    def _check_options(self) -> None:
        require_name("array", self.array)

    def apply(self, cursor: Cursor[For]) -> None:
        loop = cursor.node
        if isinstance(loop, Map):
            raise Refusal("a map has no next iteration; apply MapToForLoop first")
        if not effects(loop).is_pure:
            raise Refusal("the loop may stop early, so the next iteration's data may not exist")
        # A transient that only this loop uses is as good as one that it declares.
        others = [effects(node) for node in cursor.nodes if node is not loop]
        allocs = {
            x.container.name: x
            for x in (*loop.body, *cursor.nodes[: cursor.index])
            if isinstance(x, Alloc) and x.container.shape
            if not any(seen.touches(x.container.name) for seen in others)
        }
        doubled = partial(_doubled, loop, allocs, cursor.context)
        block = first_possible(doubled, allocs, self.array, "transient arrays that only it uses")
        before = (
            x for x in cursor.nodes[: cursor.index] if declared_name(x) != declared_name(block[0])
        )
        cursor.replace((*before, *block), since=0)


def _doubled(loop: For, allocs: Mapping[str, Alloc], context: Context, name: str) -> Block:
    require_relocatable(loop.body, name)
    alloc = allocs[name]
    old, source = context.containers[name], loop.source
    fill = next((node for node in loop.body if effects(node).touches(name)), alloc)
    if effects(fill).writes != {name}:
        raise Refusal(f"the first use of {name} does not just fill it")
    if alloc not in loop.body and not overwrites(fill, old, context.facts):
        raise Refusal(f"an iteration may read what the one before left in {name}")
    if alloc in loop.body and not effects(alloc).symbols <= effects(loop).symbols:
        raise Refusal(f"the shape of {name} changes from one iteration to the next")
    _require_early_fill(loop, fill, name, context)

    def in_buffer(block: Block, iteration: Expr) -> Block:
        return widen(context, block, old, index(2), remainder(iteration - loop.start, 2))[1]

    def filled(iteration: Expr) -> Node:
        block = in_buffer(clone((fill,), context.names, {loop.symbol: iteration}), iteration)
        return Branch(less(iteration, loop.stop), block, source=source)

    rest = [node for node in loop.body if node is not alloc]
    rest.remove(fill)
    ahead = replace(loop, body=(filled(loop.symbol + 1), *in_buffer(tuple(rest), loop.symbol)))
    return Alloc(context.containers[name], source=alloc.source), filled(loop.start), ahead


def _require_early_fill(loop: For, fill: Node, name: str, context: Context) -> None:
    earlier, seen = loop.body[: loop.body.index(fill)], effects(fill)
    needed = {symbol.name for symbol in seen.symbols} | seen.reads - {name}
    for node in earlier:
        if declared_name(node) in needed:
            raise Refusal(f"filling {name} needs {declared_name(node)}, which the iteration makes")
    reads = [memlet for memlet in memlets(fill) if memlet.container != name]
    for block, distance in ((earlier, 0), (loop.body, 1)):
        for found in context.dependences.between(block_memlets(block), reads, loop):
            if found.distance[0] <= distance <= found.distance[1]:
                raise Refusal(
                    f"the loop writes {found.first.container} just before {name} is filled from it"
                )
