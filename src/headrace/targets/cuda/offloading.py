"""Chooses what runs on the device: wide maps, and loops of maps too small for a launch each."""

from dataclasses import replace

from headrace.expr import ONE, Const, Expr, all_of, any_of, apply, at_most, equal, less
from headrace.ir import (
    Block,
    Branch,
    Call,
    For,
    Graph,
    Loop,
    Map,
    Node,
    Operation,
    Schedule,
    While,
    Window,
    effects,
    rectangle,
    splice,
    walk,
    with_blocks,
)
from headrace.targets.cuda.abilities import (
    down_to_wide_maps,
    has_wide_map,
    is_wide,
    obstacle,
    width,
)
from headrace.targets.cuda.nodes import DeviceProduct, Offloaded
from headrace.transforms.core.base import Context, Settings
from headrace.transforms.core.plan import Note
from headrace.transforms.primitives.parallel import serialize


def offload(graph: Graph, settings: Settings) -> Graph:
    body = splice(graph.body, _serialized_if_asked)
    return replace(graph, body=_Offloading(graph, settings).block(body, may_persist=True))


def _serialized_if_asked(node: Node) -> Block:
    if isinstance(node, Map) and node.schedule is Schedule.ONE_THREAD:
        return (serialize(node),)
    return (node,)


class _Offloading:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.context, self.thresholds = Context(graph, settings), settings.machine.thresholds
        self.kept = frozenset(x.name for x in graph.persistent)

    def block(self, block: Block, may_persist: bool) -> Block:
        return tuple(self._node(node, may_persist) for node in block)

    def _node(self, node: Node, may_persist: bool) -> Node:
        if isinstance(node, Call) and node.header == "blas.h" and not self._is_kept(node):
            return _product(node)
        if isinstance(node, Operation) and not node.BLOCKS:
            self._refuses(node)  # For the note that says why.
        if isinstance(node, Map):
            if is_wide(node, self.thresholds) and not self._refuses(node):
                return Offloaded((node,), source=node.source)
            if not self._has_device_work(node.body):
                return node
            node = serialize(node)
        if may_persist and self._can_persist(node):
            return self._persistent(node)
        return with_blocks(node, (self.block(inner, may_persist) for inner in node.blocks))

    def _is_kept(self, node: Node) -> bool:
        return any(map(effects(node).touches, self.context.dependences.with_aliases(self.kept)))

    def _refuses(self, node: Node) -> bool:
        reason = (
            "it uses a persistent array" if self._is_kept(node) else obstacle(node, self.thresholds)
        )
        self.context.settings.notes.append(Note("Offloading", node.source, reason))
        return reason is not None

    def _has_device_work(self, block: Block) -> bool:
        return any(
            (isinstance(x, Call) and x.header == "blas.h")
            or (is_wide(x, self.thresholds) and not obstacle(x, self.thresholds))
            for x in walk(block)
        )

    def _can_persist(self, node: Node) -> bool:
        if not (
            isinstance(node, Loop | While) and has_wide_map(node, self.thresholds)
        ) or self._is_kept(node):
            return False
        maps = (
            x for x in down_to_wide_maps(node.body, self.thresholds) if is_wide(x, self.thresholds)
        )
        inside = (x for loop in maps for x in rectangle(loop)[1])
        is_flat = not any(has_wide_map(x, self.thresholds) for x in inside)
        is_serial = any(
            isinstance(x, For)
            and not isinstance(x.extent, Const)
            and not has_wide_map(x, self.thresholds)
            for x in down_to_wide_maps(node.body, self.thresholds)
        )
        is_small = effects(node).size <= self.thresholds.largest_persistent_loop
        return is_flat and is_small and not is_serial and not obstacle(node, self.thresholds)

    def _persistent(self, loop: Node) -> Node:
        """One kernel runs all steps, with barriers between its maps in place of launches."""
        is_narrow = at_most(width(loop, self.thresholds), self.thresholds.launch_bound_width)
        whole = Offloaded(self.context.clone((loop,)), source=loop.source)
        if isinstance(is_narrow, Const) and is_narrow.value:
            return whole
        stepwise = with_blocks(loop, (self.block(inner, False) for inner in loop.blocks))
        if isinstance(is_narrow, Const):
            return stepwise
        return Branch(is_narrow, (whole,), (stepwise,), source=loop.source)


def _product(call: Call) -> Node:
    """cuBLAS takes only rows or columns that are dense, and skips a product that is scaled by 0."""
    m, n, k, alpha, _, _, *rest = call.inputs
    strides = [x for x in rest if not isinstance(x, Window)]
    assert isinstance(m, Expr) and isinstance(n, Expr) and isinstance(k, Expr)
    assert isinstance(alpha, Expr)

    def is_dense(fast: Expr, slow: Expr, length: Expr, count: Expr) -> Expr:
        is_adjacent = any_of([equal(fast, 1), equal(length, ONE)])
        return all_of([is_adjacent, any_of([at_most(length, slow), equal(count, ONE)])])

    tests = [*(less(0, x) for x in (m, n, k)), apply("not_equal", alpha, Const(0, alpha.type))]
    for rows, columns, down, across in zip(
        (m, k, m), (k, n, n), strides[::2], strides[1::2], strict=True
    ):
        forms = is_dense(down, across, rows, columns), is_dense(across, down, columns, rows)
        tests.append(any_of(forms))
    device = DeviceProduct(
        call.inputs, call.outputs, call.header, call.function, source=call.source
    )
    return Branch(all_of(tests), (device,), (call,), source=call.source)
