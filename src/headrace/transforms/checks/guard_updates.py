"""Makes a map that may raise, and updates the caller's arrays, stop where its loop would have.

If the checks are cheap and need none of the map's writes, it tests ahead:

    map i:                        map i: failed[] <or>= a[i] < 0
      check 0 <= a[i]      ->     if failed[]: loop i: check 0 <= a[i];  a[i] = sqrt(a[i])
      a[i] = sqrt(a[i])           map i: a[i] = sqrt(a[i])

Otherwise it saves what it overwrites, and on a failure puts that back and starts again in order.
Where neither pays, it becomes a loop. An array that the program never reads needs none of this: it
may hold the values of later iterations.
"""

import math
from dataclasses import replace

from headrace.analysis import block_work, work
from headrace.analysis.cost_model import Model
from headrace.analysis.footprints import hull
from headrace.expr import FLOAT64, TRUE, ZERO, Const, apply, maximum, value_of
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    For,
    Map,
    Memlet,
    Node,
    Return,
    Storage,
    Tasklet,
    Trait,
    Window,
    clone,
    effects,
    memlets,
    own_reads,
    parameters,
    splice,
    walk,
)
from headrace.transforms.checks.failure_flags import FailureFlag, without_checks
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.primitives.parallel import serialize
from headrace.transforms.primitives.storage import copy


class GuardUpdates(Transformation):
    candidates = Map
    _needs = Trait.CHECK

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        if not (effects(loop).errors and context.exposes(loop) and _updates(loop, context)):
            return
        try:
            block = _Guard(loop, context).nodes()
        except Refusal:
            cursor.nodes[cursor.index] = _in_order(loop, context)
            raise
        context.declare(block)
        cursor.replace(block)


def _updates(loop: Map, context: Context) -> bool:
    """Whether it writes an array of the caller's that the program also reads."""
    written = context.dependences.with_aliases(effects(loop).writes & context.visible)

    def reads(node: Node) -> frozenset[str]:
        if isinstance(node, Tasklet) and node.wcr:
            return effects(node).reads | effects(node).writes
        return own_reads(node) if node.BLOCKS or isinstance(node, Return) else effects(node).reads

    is_passed = any(x.name in written for x in parameters(context.graph))  # Its caller may read it.
    is_read = any(not written.isdisjoint(reads(node)) for node in walk(context.graph.body))
    return is_passed or is_read


def _in_order(loop: Map, context: Context) -> Node:
    def ordered(node: Node) -> Block:
        is_watched = effects(node).errors and context.exposes(node)
        return (serialize(node) if isinstance(node, Map) and is_watched else node,)

    return splice((loop,), ordered)[0]


class _Guard:
    def __init__(self, loop: Map, context: Context) -> None:
        self.loop, self.context, self.source = loop, context, loop.source
        self.names, self.thresholds, seen = context.names, context.thresholds, effects(loop)
        if (value_of(work(loop)) or math.inf) < self.thresholds.work_per_part:
            raise Refusal("it must stop where an exception is raised, and has little work")
        self.flag = FailureFlag(loop, context)
        needed = seen.writes & (context.visible | context.dependences.with_aliases(seen.reads))
        self.overwritten = [context.containers[name] for name in sorted(needed)]

    def nodes(self) -> Block:
        loop, source, flag = self.loop, self.source, self.flag
        in_order = clone((_in_order(loop, self.context),), self.names, {})
        redo = Branch(flag.is_set, in_order, source=source)
        saving, restoring = self._saving()
        cost, typical = block_work(saving), Model(self.context.machine, {}).typical
        if (test := flag.test()) is not None and not (cost.loads or work(loop).loads):
            limit = max(typical(work(loop)) / 2, self.thresholds.cost_of_storing * typical(cost))
            if typical(block_work(test)) <= limit:
                cold = (serialize(x, is_cold=True) for x in in_order if isinstance(x, For))
                return *flag.declaration, *test, replace(redo, then=(*cold,)), *without_checks(loop)
        if any(x.storage in (Storage.REFERENCE, Storage.STREAM) for x in self.overwritten):
            raise Refusal("it must stop where an exception is raised, and cannot be taken back")
        least = apply("multiply", Const(self.thresholds.cost_of_storing, FLOAT64), cost)
        least = apply("maximum", least, Const(2 * self.thresholds.work_per_part, FLOAT64))
        pays = TRUE if self.context.settings.machine.is_gpu else apply("less", least, work(loop))
        attempt = *saving, flag.flagged, Branch(flag.is_set, restoring, source=source)
        return *flag.declaration, Branch(pays, attempt, (flag.setting,), source=source), redo

    def _saving(self) -> tuple[Block, Block]:
        """The nodes that copy away what the map may overwrite, and those that copy it back."""
        saving, restoring, source = list[Node](), list[Node](), self.source
        for array in self.overwritten:
            writes = [x for x in memlets(self.loop) if x.container == array.name and x.is_write]
            box = hull(writes or [Memlet(array.name, None, True)], array, self.context.facts)
            shape = tuple(self.context.facts.simplify(maximum(y - x, ZERO)) for x, y in box)
            saved = self.context.allocate(array.name, array.type, shape, array.order)
            part = Window(array.at(*(start for start, _ in box)), array.whole.steps, shape)
            saving += Alloc(saved, source=source), *copy(self.context, part, saved.whole, source)
            restoring += copy(self.context, saved.whole, part, source)
        return tuple(saving), tuple(restoring)
