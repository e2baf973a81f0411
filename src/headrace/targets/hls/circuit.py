"""Builds a kernel, one processing element at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from headrace.expr import (
    INDEX,
    ONE,
    TRUE,
    ZERO,
    Const,
    Expr,
    Load,
    Symbol,
    Type,
    equal,
    index,
    replacing,
    select,
    value_of,
)
from headrace.ir import (
    FPGA,
    Block,
    Branch,
    Container,
    For,
    Let,
    Loop,
    Node,
    Source,
    Storage,
    Tasklet,
    Window,
    block_effects,
    rename,
    stem,
    walk,
)
from headrace.targets.hls import nodes
from headrace.targets.hls.banks import MOST_PORTS
from headrace.targets.hls.nodes import Element, Kernel, OnChip, Port, Stream, Unrolled
from headrace.transforms.core.base import Context, Refusal

DEPTH = 32  # Of a FIFO that only smooths the flow. It fits one shift register a bit.
_BUS_BYTES, _MOST_LANES, _MOST_BYTES = 64, 16, 40 << 20


class Circuit:
    def __init__(self, context: Context, source: Source) -> None:
        self.context, self.source, self.fpga = context, source, FPGA.of(context.graph.device)
        self.prelude: list[Node] = []  # What the host does before the launch.
        self.repeat: For | None = None  # A loop of the host's around both.
        self.features: dict[tuple[str, Source], None] = {}  # For `explain`.
        self._given: dict[Expr, Symbol] = {}
        self._streams: list[Stream] = []
        self._elements: list[Element] = []

    def lanes(self, types: Iterable[Type]) -> int:
        return self.fpga.width or min(_BUS_BYTES // max(x.size for x in types), _MOST_LANES)

    def given(self, name: str, value: Expr) -> Expr:
        """A number that the host computes."""
        if isinstance(value, Const | Symbol):
            return value
        if value not in self._given:
            self._given[value] = self.context.names.symbol(name, value.type)
            self.prelude.append(Let(self._given[value], value, source=self.source))
        return self._given[value]

    def by_value(self, x: Expr) -> Expr:
        """With arguments in place of the scalars that it reads."""
        return replacing({y: self.given(y.container, y) for y in x.loads if not y.operands})(x)

    def stream(self, name: str, type: Type, lanes: int, backlog: int = 0) -> Stream:
        self._streams.append(Stream(self.context.names.fresh(name), type, lanes, DEPTH + backlog))
        return self._streams[-1]

    @contextmanager
    def element(self, name: str, constants: Mapping[Symbol, int] | None = None) -> Iterator["Body"]:
        yield (body := Body(self))
        block = self._with_scalars_in_registers(body.nodes())
        seen = block_effects(block)
        used = frozenset(seen.reads | seen.writes)
        for written in sorted(seen.writes):
            sharers = self.context.dependences.with_aliases(frozenset([written]))
            if others := sharers & used - {written}:
                raise Refusal(f"{written} may share memory with {min(others)}, on another port")
        ports = [Port(x, x in seen.writes) for x in sorted(used)]
        ports += dict.fromkeys(x.port for x in walk(block) if isinstance(x, nodes.Move))
        self._elements.append(Element(name, block, tuple(ports), constants or {}))

    def _with_scalars_in_registers(self, block: Block) -> Block:
        seen = block_effects(block)
        for name in sorted(seen.reads | seen.writes):
            outer = self.context.containers[name]
            if not outer.shape and not self.context.dependences.is_shared(name):
                fresh = self.context.names.fresh(name)
                own = Container(fresh, outer.type, storage=Storage.REGISTER)
                block = (
                    OnChip(own),
                    Tasklet(own.at(), outer.at()),
                    *rename(block, {name: fresh}, {}),
                    *[Tasklet(outer.at(), own.at())] * (name in seen.writes),
                )
        return block

    def kernel(self) -> Kernel:
        ports = [port for x in self._elements for port in x.ports]
        if len(ports) > MOST_PORTS:
            raise Refusal(f"it needs {len(ports)} memory ports, and a bank serves {MOST_PORTS}")
        inside = (node for x in self._elements for node in walk(x.body))
        memories = [x.container for x in inside if isinstance(x, OnChip)]
        size = sum(value_of(x.size) * x.type.size for x in memories)
        size += sum(x.depth * x.lanes * x.type.size for x in self._streams)
        if size > _MOST_BYTES:
            raise Refusal(f"it needs {size >> 20} MiB on the chip, of at most {_MOST_BYTES >> 20}")
        arrays = [self.context.containers[x] for x in dict.fromkeys(x.container for x in ports)]
        symbols = {y for x in arrays for stride in x.strides for y in stride.symbols}
        for x in self._elements:
            symbols |= block_effects(x.body).symbols - x.constants.keys()
        symbols -= {nodes.origin(x.name) for x in arrays}
        return Kernel(
            tuple(self._elements),
            tuple(self._streams),
            tuple(arrays),
            tuple(sorted(symbols, key=repr)),
        )


class Body:
    """The code of one element, written from top to bottom."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.names = circuit, circuit.context.names
        self._declarations: list[Node] = []
        self._open: list[list[Node]] = [[]]

    def nodes(self) -> Block:
        return (*self._declarations, *self._open[0])

    def add(self, *new: Node) -> None:
        self._open[-1] += new

    def let(self, name: str, value: Expr) -> Expr:
        if isinstance(value, Const | Symbol):
            return value
        self.add(Let(symbol := self.names.symbol(name, value.type), value))
        return symbol

    def set(self, target: Load, value: Expr) -> None:
        self.add(Tasklet(target, value))

    def registers(self, name: str, type: Type, *shape: int) -> Container:
        """They start at zero, and keep their values from one iteration to the next."""
        return self._declare(name, type, shape, 0, 0)

    def ram(self, name: str, type: Type, words: int, lanes: int, distance: int = 0) -> Container:
        return self._declare(name, type, (words, lanes), lanes, distance)

    def _declare(
        self, name: str, type: Type, shape: Sequence[int], lanes: int, distance: int
    ) -> Container:
        extents, order = tuple(map(index, shape)), tuple(range(len(shape)))
        made = Container(self.names.fresh(name), type, extents, order, storage=Storage.REGISTER)
        self._declarations.append(OnChip(made, lanes, distance))
        return made

    def counter(self, name: str) -> Load:
        return self.registers(name, INDEX).at()

    def advance(self, counters: Sequence[Load], extents: Sequence[Expr]) -> None:
        """Counts on, the last of them fastest, and starts again after the end."""
        *outer, last = counters
        is_at_end = equal(last + 1, extents[-1])
        if outer:
            with self.when(is_at_end):
                self.advance(outer, extents[:-1])
        self.set(last, select(is_at_end, 0, last + 1))

    @contextmanager
    def loop(
        self, name: str, stop: Expr | int, kind: type[For] = Loop, **options: Any
    ) -> Iterator[Symbol]:
        self._open.append([])
        yield (symbol := self.names.symbol(name))
        inside = tuple(self._open.pop())
        self.add(kind(symbol, ZERO, index(stop), inside, **options))

    @contextmanager
    def lanes(self, count: int) -> Iterator[Symbol]:
        with self.loop("lane", count, Unrolled) as lane:
            yield lane

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        self._open.append([])
        yield
        if inside := tuple(self._open.pop()):
            self.add(*(inside if condition is TRUE else [Branch(condition, inside)]))

    def word(self, stream: Stream) -> Container:
        return self.registers(f"{stem(stream.name)}_word", stream.type, stream.lanes)

    def receive(self, stream: Stream, first: Load) -> None:
        self.add(nodes.Receive((), (_word_at(first, stream),), stream))

    def send(self, stream: Stream, first: Load) -> None:
        self.add(nodes.Send((_word_at(first, stream),), (), stream))


def _word_at(first: Load, stream: Stream) -> Window:
    return Window(first, ((*[ZERO] * (len(first.operands) - 1), ONE),), (index(stream.lanes),))
