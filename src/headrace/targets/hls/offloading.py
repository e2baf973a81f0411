"""Chooses what becomes a kernel, and which design it gets. The host keeps the control flow."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TypeGuard

from headrace.analysis.footprints import propagate
from headrace.analysis.regions import must_write, reads_incoming
from headrace.expr import FALSE, Expr, equal, maximum, product, value_of
from headrace.ir import (
    FPGA,
    Alloc,
    Block,
    Check,
    Container,
    For,
    Graph,
    Let,
    Loop,
    Map,
    Node,
    Operation,
    Schedule,
    State,
    Tasklet,
    effects,
    memlets,
    own_reads,
    splice,
    unnest,
    walk,
    with_blocks,
)
from headrace.targets.hls.abilities import obstacle, require_hardware
from headrace.targets.hls.circuit import Circuit
from headrace.targets.hls.nodes import Launch, span
from headrace.targets.hls.sequential import sequential
from headrace.targets.hls.stages import Stage, stage_of
from headrace.targets.hls.streaming import streamed
from headrace.targets.hls.systolic import product_of, systolic
from headrace.transforms.core.base import Context, Cursor, Refusal, Settings
from headrace.transforms.core.plan import Note
from headrace.transforms.loops.fission import MapFission


def offload(graph: Graph, settings: Settings) -> Graph:
    chosen: set[Node] | None = None
    if not FPGA.of(graph.device).is_whole:
        chosen = set(walk(tuple(x for x in walk(graph.body) if _is_marked(x))))
    require_hardware(graph.body, chosen)
    body = _Offloading(Context(graph, settings, True), chosen).block(graph.body, False)
    return replace(graph, body=_without_unused(splice(body, _unmarked)))


def _without_unused(body: Block) -> Block:
    """An array that stays on the chip needs no memory on the host."""
    used = set[str]().union(*map(own_reads, walk(body)))
    for seen in (effects(x) for x in walk(body) if not x.BLOCKS):
        used |= seen.reads | seen.writes
    return splice(
        body, lambda x: () if isinstance(x, Alloc) and x.container.name not in used else (x,)
    )


def _unmarked(node: Node) -> Block:
    return (replace(node, schedule=Schedule.DEFAULT) if _is_marked(node) else node,)


def _is_marked(node: Node) -> TypeGuard[Map]:
    return isinstance(node, Map) and node.schedule is Schedule.FPGA


class _Offloading:
    def __init__(self, context: Context, chosen: set[Node] | None) -> None:
        self.context, self.chosen = context, chosen

    def block(self, block: Block, is_in_loop: bool) -> Block:
        queue = deque(part for node in block for part in self._parts(node, is_in_loop))
        done: list[Node] = []
        chain: list[Stage] = []
        while queue or chain:
            part = queue[0] if queue else None
            if isinstance(part, Stage) and self._can_chain([*chain, part]):
                chain.append(part)
            elif chain and not (part and self._can_precede(part, chain)):
                later = [x.node if isinstance(x, Stage) else x for x in queue]
                circuit = streamed(chain, self.context, self._unneeded(done, later))
                done += self._launch(circuit, [x.node for x in chain])
                chain = []
                continue
            elif isinstance(part, Stage):
                done += self._launch(self._alone(part), [part.node])
            elif part:
                done.append(part)
            queue.popleft()
        return tuple(done)

    def _parts(self, node: Node, is_in_loop: bool) -> Sequence[Node | Stage]:
        """As stages, or else as what the host runs."""
        is_chosen = self.chosen is None or node in self.chosen
        # Otherwise a boundary value would bring its array to the host in every step.
        is_point = is_in_loop and isinstance(node, Tasklet) and bool(node.target.operands)
        if is_chosen and (is_point or isinstance(node, For)) and not _steps_through_time(node):
            try:
                return self._on_device(node)
            except Refusal as reason:
                self._note("FPGAOffload", node, str(reason))
        elif is_chosen and isinstance(node, Operation):
            self._note("FPGAOffload", node, obstacle(node))
        if isinstance(node, Map):
            return (node,)
        is_inside = is_in_loop or _steps_through_time(node)
        return (with_blocks(node, (self.block(x, is_inside) for x in node.blocks)),)

    def _on_device(self, node: Node) -> Sequence[Node | Stage]:
        if reason := obstacle(node):
            raise Refusal(reason)
        if not any(x.indices for x in memlets(node)):
            raise Refusal("it uses no array")
        try:
            if not isinstance(node, Map):
                raise Refusal("it runs in order")
            return self._stages(node)
        except Refusal as refusal:
            launch = self._launch(sequential((node,), self.context), [node])
            self._note("Streaming", node, str(refusal))
            return launch

    def _stages(self, node: Node) -> list[Node | Stage]:
        """A nest that is no stage may be several."""
        if not isinstance(node, Map):
            return [node]
        try:
            self._alone(stage := stage_of(node, self.context)).kernel()
            return [stage]
        except Refusal as reason:
            parts, most = list[Node | Stage](), self.context.thresholds.most_kernel_stages
            try:
                for piece in self._split(node):
                    parts += self._stages(piece)
                    if sum(isinstance(x, Stage) for x in parts) > most:
                        raise reason  # Unrolled loops would fill the chip with kernels.
            except Refusal:
                raise reason from None
            return parts

    def _split(self, node: Map) -> Block:
        if len(node.body) == 1 and isinstance(node.body[0], Map):
            node = replace(node, body=self._split(node.body[0]))
        MapFission().apply(cursor := Cursor(self.context, (node,), ()))
        self.context.declare(cursor.block)
        return cursor.block

    def _alone(self, stage: Stage) -> Circuit:
        found = product_of(stage)
        return systolic(found, self.context) if found else streamed([stage], self.context, ())

    def _can_chain(self, stages: Sequence[Stage]) -> bool:
        if product_of(stages[-1]):
            return False
        try:
            streamed(stages, self.context, ()).kernel()
        except Refusal:
            return False
        return True

    def _can_precede(self, part: Node | Stage, chain: Sequence[Stage]) -> bool:
        """Whether it is small, and may go first, so that the chain can grow past it."""
        if isinstance(part, Stage) and len(part.loops) < len(chain[0].loops):
            part = part.node
        elif not isinstance(part, Alloc | Let | Tasklet | Check | State):
            return False
        return not any(self.context.dependences.may_conflict(part, x.node) for x in chain)

    def _unneeded(self, before: Iterable[Node], later: Sequence[Node]) -> Collection[str]:
        names = (x.container.name for x in before if isinstance(x, Alloc))
        own = (x for x in names if not self.context.dependences.is_shared(x))
        return {name for name in own if not any(effects(x).touches(name) for x in later)}

    def _launch(self, circuit: Circuit, nodes: Sequence[Node]) -> Block:
        kernel, source = circuit.kernel(), nodes[0].source
        if not kernel.elements:
            return ()
        for node in nodes:
            self._note("FPGAOffload", node, None)
        self.context.settings.notes += (Note(*x, None) for x in circuit.features)
        written = {port.container for x in kernel.elements for port in x.ports if port.writes}
        windows = [x.whole for x in kernel.arrays]
        fills = (self._fills(nodes, x) if x.name in written else FALSE for x in kernel.arrays)
        outputs = tuple(x for x in windows if x.container in written)
        launch = Launch((*windows, *fills, *kernel.symbols), outputs, kernel, source=source)
        block = (*circuit.prelude, launch)
        return (replace(circuit.repeat, body=block),) if circuit.repeat else block

    def _fills(self, nodes: Sequence[Node], array: Container) -> Expr:
        """Whether they need none of its old contents. An update needs them, as a read does."""
        node = next(x for x in nodes if effects(x).touches(array.name))
        writes, facts = must_write(node, array.name), self.context.facts
        with facts.scope():
            is_needed = not writes or reads_incoming((node,), array, facts)
        if is_needed or self.context.dependences.is_shared(array.name):
            return FALSE
        extents = [stop - start for start, stop in propagate(writes[0], array).subset]
        if any(value_of(x - n) for x, n in zip(extents, array.shape, strict=True)):
            return FALSE
        low, high = span(array)
        return equal(product(maximum(x, 0) for x in extents), high - low)

    def _note(self, name: str, node: Node, refusal: str | None) -> None:
        self.context.settings.notes.append(Note(name, node.source, refusal))


def _steps_through_time(node: Node) -> bool:
    """Whether it is a loop whose every iteration sweeps a grid, and not just one of its rows."""
    if isinstance(node, Map) or not node.BLOCKS:
        return False
    sweeps = [x for x in walk((node,), lambda x: not isinstance(x, Map)) if isinstance(x, Map)]
    if not isinstance(node, Loop):
        return bool(sweeps)

    def moves_on(sweep: Map) -> bool:
        indices = (i for x in memlets(sweep) for i in x.indices or () if i is not None)
        return any((node.symbol,) in i.terms for i in indices)

    return any(len(unnest(x)[0]) > 1 or not moves_on(x) for x in sweeps)
