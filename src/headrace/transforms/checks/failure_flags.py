"""Copies of a loop that only tell whether it would raise, by setting a flag."""

from collections.abc import Generator, Iterator
from dataclasses import replace

from headrace.expr import INT64, OPS, Const, Expr, Load, equal, negate, where
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Check,
    Container,
    For,
    Leave,
    Loop,
    Map,
    Node,
    Region,
    Storage,
    Tasklet,
    While,
    block_effects,
    clone,
    effects,
    own_reads,
    rename,
    splice,
    walk,
    with_blocks,
)
from headrace.transforms.cleanup.dead_code import live_part
from headrace.transforms.core.base import Context, Refusal
from headrace.transforms.primitives.storage import scalar

_NO, _YES = Const(0, INT64), Const(1, INT64)  # As wide as the data, so that it suits vectors.


def without_checks(loop: For) -> Block:
    def kept(node: Node) -> Block:
        is_idle = isinstance(node, For | Branch | Region) and not effects(node).writes
        return () if isinstance(node, Check) or (is_idle and effects(node).is_pure) else (node,)

    return splice((loop,), kept)


class FailureFlag:
    def __init__(self, loop: For, context: Context) -> None:
        checked = {x.error for x in walk(loop.body) if isinstance(x, Check)}
        if effects(loop).calls_back or effects(loop).errors != checked:
            raise Refusal("it must stop where an exception is raised, and cannot run twice")
        self.loop, self.context, self.names = loop, context, context.names
        self._flag, self.declaration = scalar(context, "failed", _NO, loop.source)
        self.is_set = negate(equal(self._flag, _NO))
        self.setting = Tasklet(self._flag, _YES, source=loop.source)
        self.flagged = self._flagged(loop, self._flag)

    def _flagged(self, loop: For, flag: Load) -> Node:
        """A failed check sets `flag`, and ends a loop, or its own iteration of a map."""
        label = self.names.fresh("unchecked")

        def rewritten(block: Block, is_last: bool) -> Iterator[Node]:
            for k, node in enumerate(block):
                if not effects(node).errors:
                    yield node
                elif isinstance(node, Check | Map):
                    passes = node.condition if isinstance(node, Check) else (yield from inner(node))
                    fails = where(passes, _NO, _YES)
                    yield Tasklet(flag, fails, OPS["bitwise_or"], source=node.source)
                    if is_last:  # With no jump, it can run in vectors.
                        if rest := tuple(rewritten(block[k + 1 :], True)):
                            yield Branch(passes, rest, source=node.source)
                        return
                    yield Branch(negate(passes), (Leave(label),), source=node.source)
                else:
                    ends = is_last and isinstance(node, Branch) and node is block[-1]
                    yield with_blocks(node, (rewritten(x, ends) for x in node.blocks))

        def inner(node: Map) -> Generator[Node, None, Expr]:
            own, declaration = scalar(self.context, "failed", _NO, node.source)
            yield from (*declaration, self._flagged(node, own))
            return equal(own, _NO)

        body = tuple(rewritten(loop.body, isinstance(loop, Map)))
        if not isinstance(loop, Map):
            return Region(label, (replace(loop, body=body),), source=loop.source)
        if label in block_effects(body).exits:
            body = (Region(label, body, source=loop.source),)
        return replace(loop, body=body)

    def test(self) -> Block | None:
        """What decides whether it fails, with no other effect. None if that reads its writes."""
        source, shared = self.loop.source, self.context.dependences.with_aliases
        written = (self.context.containers[name] for name in sorted(effects(self.loop).writes))
        scalars = [x for x in written if self._can_copy(x)]
        copies = {x.name: replace(x, name=self.names.fresh(x.name)) for x in scalars}
        whole = rename((self.flagged,), {name: x.name for name, x in copies.items()}, {})
        outside = effects(self.loop).writes - copies.keys()

        def kept(node: Node) -> Block:
            return (node,) if node.BLOCKS or outside.isdisjoint(effects(node).writes) else ()

        start = [Alloc(x, source=source) for x in copies.values()]
        starts = (Tasklet(copies[x.name].at(), x.at(), source=source) for x in scalars)
        test = live_part((*start, *starts, *splice(whole, kept)), {self._flag.container})
        needed, changed = set(walk(test)), frozenset[str]()
        for node in walk(whole):
            reads = own_reads(node) if node.BLOCKS else effects(node).reads
            if not changed.isdisjoint(reads) and not needed.isdisjoint(walk((node,))):
                return None
            if not node.BLOCKS or isinstance(node, Loop | While):
                changed |= shared(effects(node).writes) & shared(outside)
        return clone(test, self.names, {})

    def _can_copy(self, container: Container) -> bool:
        """Whether it is a variable that a loop carries from one iteration to the next."""
        is_plain = container.storage not in (Storage.REFERENCE, Storage.STREAM)
        is_shared = self.context.dependences.is_shared(container.name)
        return isinstance(self.loop, Loop) and is_plain and not (container.shape or is_shared)
