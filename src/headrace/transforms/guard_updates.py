"""Makes a map that may raise, and updates the caller's arrays, stop where its loop would have.

If the checks are cheap and need none of the map's writes, it tests ahead:

    map i:                        map i: failed[] <or>= a[i] < 0
      check 0 <= a[i]      ->     if failed[]: loop i: check 0 <= a[i];  a[i] = sqrt(a[i])
      a[i] = sqrt(a[i])           map i: a[i] = sqrt(a[i])

Otherwise it saves what it overwrites, and on a failure puts that back and starts again in order.
Where neither pays, it becomes a loop. An array that the program never reads needs none of this: it
may hold the values of later iterations.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace

from headrace.analysis import block_work, work
from headrace.analysis.footprints import hull
from headrace.expr import (
    FLOAT64,
    INT64,
    OPS,
    TRUE,
    ZERO,
    Const,
    Expr,
    Load,
    apply,
    equal,
    evaluate,
    maximum,
    negate,
    where,
)
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Check,
    Container,
    Graph,
    Leave,
    Loop,
    Map,
    Memlet,
    Node,
    Region,
    Return,
    Storage,
    Tasklet,
    While,
    block_effects,
    clone,
    effects,
    memlets,
    nest,
    own_reads,
    splice,
    walk,
    with_blocks,
)
from headrace.transforms.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.dead_code import remove_dead_code

_NO, _YES = Const(0, INT64), Const(1, INT64)  # As wide as the data, so that it suits vectors.
_TYPICAL_EXTENT = 1024


class GuardUpdates(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        loop, context = cursor.node, cursor.context
        assert isinstance(loop, Map)
        if not (effects(loop).errors and context.exposes(loop) and _updates(loop, context)):
            return
        try:
            block = _Guard(loop, context).nodes()
        except Refusal:
            cursor.nodes[cursor.index] = _in_order(loop, context)
            raise
        declared = (x.container for x in walk(block) if isinstance(x, Alloc))
        context.containers.update((x.name, x) for x in declared)
        cursor.replace(block)


def _updates(loop: Map, context: Context) -> bool:
    """Whether it writes an array of the caller's that the program also reads."""
    written = context.dependences.with_aliases(effects(loop).writes & context.visible)

    def reads(node: Node) -> frozenset[str]:
        if isinstance(node, Tasklet) and node.wcr:
            return effects(node).reads | effects(node).writes
        return own_reads(node) if node.BLOCKS or isinstance(node, Return) else effects(node).reads

    return any(not written.isdisjoint(reads(node)) for node in walk(context.graph.body))


def _in_order(loop: Map, context: Context) -> Node:
    def ordered(node: Node) -> Block:
        is_watched = isinstance(node, Map) and effects(node).errors and context.exposes(node)
        return (_as_loop(node) if is_watched else node,)

    return splice((loop,), ordered)[0]


def _as_loop(node: Node) -> Node:
    assert isinstance(node, Map)
    return Loop(node.symbol, node.start, node.stop, node.body, source=node.source)


def _typical(cost: Expr) -> float:
    return float(evaluate(cost, dict.fromkeys(cost.symbols, _TYPICAL_EXTENT)))


class _Guard:
    def __init__(self, loop: Map, context: Context) -> None:
        self.loop, self.context, self.source = loop, context, loop.source
        self.names, self.thresholds = context.names, context.thresholds
        self.failed, seen = Container(self.names.fresh("failed"), INT64), effects(loop)
        if seen.calls_back or seen.errors != {
            x.error for x in walk(loop.body) if isinstance(x, Check)
        }:
            raise Refusal("it must stop where an exception is raised, and cannot run twice")
        if isinstance(work(loop), Const) and _typical(work(loop)) < self.thresholds.work_per_part:
            raise Refusal("it must stop where an exception is raised, and has little work")
        self.flagged = self._flagged(loop, self.failed.at())
        needed = seen.writes & (context.visible | context.dependences.with_aliases(seen.reads))
        self.overwritten = [context.containers[name] for name in sorted(needed)]

    def nodes(self) -> Block:
        loop, source, failed = self.loop, self.source, self.failed.at()
        has_failed = negate(equal(failed, _NO))
        redo = Branch(has_failed, self._copy(_in_order(loop, self.context)), source=source)
        start = Alloc(self.failed, source=source), Tasklet(failed, _NO, source=source)
        saving, restoring = self._saving()
        cost = block_work(saving)
        if (test := self._test()) is not None and not (cost.loads or work(loop).loads):
            limit = max(_typical(work(loop)) / 2, self.thresholds.cost_of_storing * _typical(cost))
            if _typical(block_work(test)) <= limit:
                unchecked = splice((loop,), lambda x: () if isinstance(x, Check) else (x,))
                return *start, *self._copy(*test), redo, *unchecked
        if any(x.storage in (Storage.REFERENCE, Storage.STREAM) for x in self.overwritten):
            raise Refusal("it must stop where an exception is raised, and cannot be taken back")
        least = apply("multiply", Const(self.thresholds.cost_of_storing, FLOAT64), cost)
        least = apply("maximum", least, Const(2 * self.thresholds.work_per_part, FLOAT64))
        pays = TRUE if self.context.settings.machine.is_gpu else apply("less", least, work(loop))
        attempt = *saving, self.flagged, Branch(has_failed, restoring, source=source)
        plain = (Tasklet(failed, _YES, source=source),)
        return *start, Branch(pays, attempt, plain, source=source), redo

    def _copy(self, *nodes: Node) -> Block:
        return clone(nodes, self.names, {})

    def _flagged(self, loop: Map, failed: Load) -> Map:
        """With each check setting `failed` and ending its iteration, in place of raising."""
        label = self.names.fresh("iteration")

        def rewritten(block: Block, is_last: bool) -> Iterator[Node]:
            for k, node in enumerate(block):
                if not effects(node).errors:
                    yield node
                elif isinstance(node, Check | Map):
                    passes = node.condition if isinstance(node, Check) else (yield from inner(node))
                    yield Tasklet(
                        failed, where(passes, _NO, _YES), OPS["bitwise_or"], source=node.source
                    )
                    if is_last:  # With no jump, it can run in vectors.
                        if rest := tuple(rewritten(block[k + 1 :], True)):
                            yield Branch(passes, rest, source=node.source)
                        return
                    yield Branch(negate(passes), (Leave(label),), source=node.source)
                else:
                    ends = is_last and isinstance(node, Branch) and node is block[-1]
                    yield with_blocks(node, (rewritten(x, ends) for x in node.blocks))

        def inner(node: Map) -> Generator[Node, None, Expr]:
            own = Container(self.names.fresh("failed"), INT64)
            yield Alloc(own, source=node.source)
            yield Tasklet(own.at(), _NO, source=node.source)
            yield self._flagged(node, own.at())
            return equal(own.at(), _NO)

        body = tuple(rewritten(loop.body, True))
        if label in block_effects(body).exits:
            body = (Region(label, body, source=loop.source),)
        return replace(loop, body=body)

    def _test(self) -> Block | None:
        """What of the flagged map decides whether it fails, unless that reads what it writes."""
        outside = effects(self.loop).writes

        def stays(node: Node) -> bool:
            return bool(node.BLOCKS) or outside.isdisjoint(effects(node).writes)

        body = splice((self.flagged,), lambda node: (node,) * stays(node))
        test = remove_dead_code(Graph("", (self.failed,), (), body), self.context.settings).body
        kept, changed = set(walk(test)), frozenset[str]()
        for node in walk(self.flagged.body):
            if any(x in kept for x in walk((node,))):
                reads = own_reads(node) if node.BLOCKS else effects(node).reads
                if not changed.isdisjoint(reads):
                    return None
            if not node.BLOCKS or isinstance(node, Loop | While):
                changed |= self.context.dependences.with_aliases(effects(node).writes) & (
                    self.context.dependences.with_aliases(outside)
                )
        return test

    def _saving(self) -> tuple[Block, Block]:
        """The nodes that copy away what the map may overwrite, and those that copy it back."""
        saving, restoring, source = list[Node](), list[Node](), self.source
        for array in self.overwritten:
            writes = [x for x in memlets(self.loop) if x.container == array.name and x.is_write]
            box = hull(writes or [Memlet(array.name, None, True)], array, self.context.facts)
            shape = tuple(self.context.facts.simplify(maximum(y - x, ZERO)) for x, y in box)
            saved = Container(self.names.fresh(array.name), array.type, shape, array.order)
            saving.append(Alloc(saved, source=source))
            for nodes in (saving, restoring):
                at = self.names.indices(len(shape))
                pair = saved.at(*at), array.at(*(x + i for (x, _), i in zip(box, at, strict=True)))
                target, value = pair if nodes is saving else pair[::-1]
                nodes += nest(
                    at, shape, [Tasklet(target, value, source=source)], source, array.order
                )
        return tuple(saving), tuple(restoring)
