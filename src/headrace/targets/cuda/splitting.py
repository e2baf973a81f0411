"""Gives each of several devices a part of a map's range, and the memory that the part touches.

Where iterations meet, they update a transient instead, and the first device then applies it:

    map i (on 2 devices):            t[] = 0
        s[] <add>= a[i]       ->     on each device: map i in its part: t[] <add>= a[i]
                                     s[] <add>= t[]  (after NCCL has added up the copies of t)
"""

from dataclasses import dataclass, field, fields, replace

from headrace.analysis.conflicts import conflicted, updates
from headrace.analysis.footprints import Subset, hull
from headrace.analysis.regions import accesses, overwrites
from headrace.expr import BOOL, FALSE, TRUE, ZERO, Expr, Load, Op, Symbol, Type, index, maximum
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    Container,
    For,
    Graph,
    Let,
    Map,
    Node,
    Operation,
    Tasklet,
    effects,
    elementwise,
    nest,
    replace_elements,
    rewrite_nodes,
    splice,
    walk,
)
from headrace.runtime.errors import CompileError
from headrace.targets.cuda.abilities import obstacle
from headrace.targets.cuda.nodes import Launch
from headrace.targets.cuda.reductions import signed_neutral
from headrace.transforms.core.base import Context, Cursor, Settings, Transformation
from headrace.transforms.devices.multi_gpu import has_partials, obstacles

PART, START, STOP, ALL_DEVICES = map(Symbol, ("%part", "%start", "%stop", "%devices"))

# The numbers of `ncclRedOp_t` and `ncclDataType_t`. A complex sum is two real ones.
_NCCL_OPS = {"add": 0, "multiply": 1, "maximum": 2, "minimum": 3}
_NCCL_TYPES = {
    "i1": 0, "u1": 1, "i4": 2, "u4": 3, "i8": 4, "u8": 5, "f4": 7, "f8": 8, "c8": 7, "c16": 8,
}  # fmt: skip


@dataclass(frozen=True)
class Portion:
    """The boxes of a container that one part needs and writes, in terms of the part's range."""

    needed: Subset | None
    written: Subset | None
    nccl: tuple[int, int] | None = None  # The operation and type that combine all devices' copies.


@dataclass(frozen=True, eq=False)
class Division:
    devices: Expr
    start: Expr
    stop: Expr
    portions: dict[str, Portion]


@dataclass(frozen=True, eq=False)
class Divided(Operation):
    """Holds a map from `START` to `STOP` until it has become a kernel.

    Its inputs are the bounds in `division`, which the host must be able to compute.
    """

    division: Division
    body: Block

    BLOCKS = ("body",)


@dataclass(frozen=True, eq=False)
class DividedLaunch(Launch):
    division: Division = field(kw_only=True, repr=False)


class Splitting(Transformation):
    candidates = Map

    def __call__(self, graph: Graph, settings: Settings) -> Graph:
        is_wanted = any(isinstance(x, Map) and x.devices != 1 for x in walk(graph.body))
        return super().__call__(graph, settings) if is_wanted else graph

    def apply(self, cursor: Cursor[Map]) -> None:
        loop, context = cursor.node, cursor.context
        if loop.devices == 1 or any(isinstance(x, Divided) for x in cursor.ancestors):
            return
        if reason := next(obstacles(loop, cursor.ancestors, context), None) or obstacle(
            loop, context.thresholds
        ):
            raise CompileError(f"{loop.source}: cannot divide this map among devices: {reason}")
        cursor.replace(_Split(loop, context).nodes())


def launch_divided(graph: Graph, _: Settings) -> Graph:
    def opened(node: Node) -> Block:
        if not isinstance(node, Divided):
            return (node,)
        return splice(node.body, lambda x: (_divided(x, node.division),))

    return replace(graph, body=splice(graph.body, opened))


def _divided(node: Node, division: Division) -> Node:
    if not isinstance(node, Launch):
        return node
    return DividedLaunch(**{x.name: getattr(node, x.name) for x in fields(node)}, division=division)


class _Split:
    def __init__(self, loop: Map, context: Context) -> None:
        self.loop, self.context = loop, context
        self.before: list[Node] = []
        self.after: list[Node] = []
        self.collectives: dict[str, tuple[int, int]] = {}
        self.devices: Expr = index(loop.devices)
        if not loop.devices:
            self.devices = count = context.names.symbol("devices")
            self.before.append(Let(count, ALL_DEVICES, source=loop.source))

    def nodes(self) -> Block:
        loop, body = self.loop, self.loop.body
        for name in conflicted(loop, self.context.dependences):
            container, wcr = self.context.containers[name], updates(loop, name)[0].wcr
            if isinstance(wcr, Op) and has_partials(wcr, container):
                body = self._in_partials(body, container, wcr)
            else:
                body = self._in_terms(body, name)
        part = replace(loop, start=START, stop=STOP, body=body, devices=1)
        portions = {x: self._portion(part, x) for x in effects(part).reads | effects(part).writes}
        division = Division(self.devices, loop.start, loop.stop, portions)
        boxes = (box or () for x in portions.values() for box in (x.needed, x.written))
        bounds = loop.start, loop.stop, *(x for box in boxes for ends in box for x in ends)
        return *self.before, Divided(bounds, (), division, (part,), source=loop.source), *self.after

    def _transient(self, like: str, type: Type, shape: list[Expr], fill: Expr | None) -> Container:
        names, source = self.context.names, self.loop.source
        made = self.context.allocate(like, type, shape)
        self.before.append(Alloc(made, source=source))
        if fill is not None:
            self.before += elementwise(names, shape, made.at, lambda *_: fill, source)
        return made

    def _in_partials(self, body: Block, target: Container, op: Op) -> Block:
        """NCCL combines them. Failing that, each device has a row, and the first combines those."""
        own = accesses(self.loop, target.name)
        box, type, source = hull(own, target, self.context.facts), target.type, self.loop.source
        collective = _collective(op, type)
        row = () if collective else (PART,)
        shape = [self.devices] * len(row) + [maximum(stop - start, 0) for start, stop in box]
        partial = self._transient(target.name, type, shape, signed_neutral(op, type))
        if collective:
            self.collectives[partial.name] = collective
        at = self.context.names.indices(len(shape))
        element = target.at(*(i + x[0] for i, x in zip(at[len(row) :], box, strict=True)))
        self.after += nest(
            at, shape, [Tasklet(element, partial.at(*at), op, source=source)], source
        )
        return replace_elements(
            body,
            target.name,
            lambda x: partial.at(*row, *(i - y[0] for i, y in zip(x.operands, box, strict=True))),
        )

    def _in_terms(self, body: Block, name: str) -> Block:
        """Updates that cannot be regrouped are only recorded, for the first device to make."""

        def recorded(node: Node, around: Block) -> Block:
            if not (isinstance(node, Tasklet) and node.target.container == name):
                return (node,)
            return self._recorded(node, [x for x in around if isinstance(x, For)])

        return rewrite_nodes(body, recorded, around=(self.loop,))

    def _recorded(self, update: Tasklet, loops: list[For]) -> Block:
        name, source, outside = update.target.container, update.source, effects(self.loop).symbols
        shape, at = [maximum(x.extent, 0) for x in loops], self.context.names.indices(len(loops))
        place = [x.symbol - x.start for x in loops]
        happens = self._transient("happens", BOOL, shape, FALSE)
        stores = [Tasklet(happens.at(*place), TRUE, source=source)]

        def kept(x: Expr) -> Expr:
            if x.symbols <= outside and not x.loads:
                return x
            record = self._transient(name, x.type, shape, None)
            stores.append(Tasklet(record.at(*place), x, source=source))
            return record.at(*at)

        target = Load(name, tuple(map(kept, update.target.operands)), update.target.type)
        later = replace(update, target=target, value=kept(update.value))
        self.after += nest(at, shape, [Branch(happens.at(*at), (later,), source=source)], source)
        return tuple(stores)

    def _portion(self, part: Map, name: str) -> Portion:
        container, facts = self.context.containers[name], self.context.facts
        if name in self.collectives:
            return Portion(tuple((ZERO, n) for n in container.shape), None, self.collectives[name])
        own = accesses(part, name)
        writes = [x for x in own if x.is_write]
        written = hull(writes, container, facts) if writes else None
        is_filled = written is not None and overwrites(part, container, facts, written)
        if written and is_filled and not effects(part).errors and _is_unbroken(written, container):
            return Portion(None, written)
        return Portion(hull(own, container, facts), written)


def _is_unbroken(box: Subset, container: Container) -> bool:
    is_whole = (box[d] == (ZERO, container.shape[d]) for d in container.order[1:])
    return container.given_strides is None and all(is_whole)


def _collective(op: Op, type: Type) -> tuple[int, int] | None:
    """NCCL's extrema pass over a NaN, which NumPy's keep."""
    number = _NCCL_TYPES.get(f"{type.kind}{type.size}")
    if number is None or op.name not in _NCCL_OPS:
        return None
    is_extreme = op.name in ("maximum", "minimum")
    return None if is_extreme and type.is_inexact else (_NCCL_OPS[op.name], number)
