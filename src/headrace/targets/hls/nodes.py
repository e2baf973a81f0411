"""What lowering adds: the parts of a kernel, and the host's side of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from headrace.expr import ONE, ZERO, Expr, Symbol, Type, all_of, less, maximum, minimum, select
from headrace.ir import Alloc, Block, Container, For, Operation, stem
from headrace.targets.devices.nodes import DeviceCode, OnDevice


@dataclass(frozen=True)
class Stream:
    """A FIFO of `depth` words, with one writer and one reader."""

    name: str
    type: Type
    lanes: int
    depth: int


@dataclass(frozen=True, eq=False)
class Pipelined(For):
    is_free: bool = True  # Whether an iteration can start in every cycle.


@dataclass(frozen=True, eq=False)
class Unrolled(For):
    """All iterations side by side."""


@dataclass(frozen=True, eq=False)
class OnChip(Alloc):
    """Registers; or with `lanes`, a RAM for each lane of a word."""

    lanes: int = 0
    distance: int = 0  # If known, the fewest iterations from a write to a read of that place.


@dataclass(frozen=True, eq=False)
class Receive(Operation):
    """Fills `outputs[0]` with the next word."""

    stream: Stream


@dataclass(frozen=True, eq=False)
class Send(Operation):
    stream: Stream


@dataclass(frozen=True)
class Port:
    """One element's way to one container."""

    container: str
    writes: bool
    lanes: int = 0  # Of its words, if it moves bursts of them.


@dataclass(frozen=True, eq=False)
class Move(Operation):
    """A row between a port and a stream. The inputs are an `hr_row` of `hls/kernels.h`."""

    mover: str
    port: Port
    stream: Stream


@dataclass(frozen=True, eq=False)
class Element:
    """A processing element. Several that differ only in `constants` share their code."""

    name: str
    body: Block
    ports: tuple[Port, ...]
    constants: Mapping[Symbol, int]


@dataclass(frozen=True, eq=False)
class Kernel:
    """Elements that run at once. Each comes after those that it receives from."""

    elements: tuple[Element, ...]
    streams: tuple[Stream, ...]
    arrays: tuple[Container, ...]  # In the device's memory.
    symbols: tuple[Symbol, ...]
    banks: tuple[str, ...] = ()  # Of each array.


@dataclass(frozen=True, eq=False)
class Launch(OnDevice):
    """Copies in what the kernel needs, and runs it.

    The inputs are its arrays, then for each whether all of it is overwritten, then its symbols.
    """

    kernel: Kernel = field(repr=False)

    def code(self) -> list[DeviceCode]:
        return [DeviceCode(x.name, x.body, self.kernel.arrays) for x in self.kernel.elements]


def origin(container: str) -> Symbol:
    """The place of its first element in its buffer on the device, which only a launch knows."""
    return Symbol(f"{stem(container)}_at.%{container}")


def span(container: Container) -> tuple[Expr, Expr]:
    """The stretch of memory that holds it, in elements from its first."""
    low, high = ZERO, container.size
    if container.given_strides is not None:  # They may be negative.
        ends = [(n - 1) * x for n, x in zip(container.shape, container.strides, strict=True)]
        low, high = (
            sum((minimum(x, 0) for x in ends), ZERO),
            sum((maximum(x, 0) for x in ends), ONE),
        )
    exists = all_of(less(0, n) for n in container.shape)
    return select(exists, low, 0), select(exists, high, 0)
