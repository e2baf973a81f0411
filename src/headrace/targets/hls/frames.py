"""The frame of a kernel: the box of points that all its streams carry, row by row, in words."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from headrace.expr import (
    ZERO,
    Expr,
    Symbol,
    all_of,
    at_most,
    index,
    less,
    maximum,
    minimum,
    product,
    value_of,
)
from headrace.ir import Check, Loop, position
from headrace.targets.hls.circuit import Body, Circuit
from headrace.transforms.primitives.splitting import ceiling

Offset = tuple[int, ...]

SHORTEST_LINE = 4  # In words, so that a RAM has taken one in before it is asked for it again.
_ROWS_IN_PLANE = 64
_REMEDY = "raise max_row in hr.jit, hr.program or FPGAOffload"


class Box(NamedTuple):
    """Along each axis, from `low` to the frame's base extent plus `high`."""

    low: Offset
    high: Offset

    def shifted(self, offset: Offset) -> "Box":
        return Box(*(tuple(map(int.__add__, end, offset)) for end in self))

    def hull(self, other: "Box | None") -> "Box":
        other = other or self
        return Box(tuple(map(min, self.low, other.low)), tuple(map(max, self.high, other.high)))

    def holds(self, other: "Box") -> bool:
        return self.hull(other) == self

    def ranges(self, base: Sequence[Expr]) -> list[tuple[Expr, Expr]]:
        return [(index(x), n + y) for x, y, n in zip(*self, base, strict=True)]

    def test(self, base: Sequence[Expr], axes: Sequence[int] | None = None) -> Expr:
        """Whether the point at the `position`s is inside, as far as these axes tell."""
        ranges = self.ranges(base)
        return all_of(
            all_of([at_most(ranges[k][0], position(k)), less(position(k), ranges[k][1])])
            for k in (range(len(base)) if axes is None else axes)
        )


class Frame:
    """It is never empty, and its rows are padded to whole words; boxes mask what is beyond.

    With `in_blocks`, each launch takes as many columns as a buffer on the chip holds.
    """

    def __init__(
        self,
        circuit: Circuit,
        base: Sequence[Expr],
        boxes: Sequence[Box],
        lanes: int,
        has_lines: bool,
        in_blocks: bool,
    ) -> None:
        self.circuit, self.base, self.lanes, whole = circuit, base, lanes, boxes[0]
        for box in boxes:
            whole = whole.hull(box)
        self.rank, self.low = len(base), list(map(index, whole.low))
        *rows, columns = (maximum(stop - start, 1) for start, stop in whole.ranges(base))
        widest = [max(x.high[k] - x.low[k] for x in boxes) for k in range(self.rank)]
        # Boxes that are shifted against each other make it larger than any array.
        self._margins = [y - x - n for x, y, n in zip(*whole, widest, strict=True)]
        self._row, most = base[-1] + widest[-1], circuit.fpga.max_row
        if in_blocks and (value_of(columns) or math.inf) > most:
            block = circuit.context.names.symbol("block")
            circuit.repeat = Loop(block, ZERO, ceiling(columns, most), (), source=circuit.source)
            self.low[-1] += block * most
            self._row = columns = minimum(columns - block * most, most)
        least = SHORTEST_LINE if has_lines else 1
        self.columns = circuit.given("columns", columns)
        self.words = circuit.given("words", maximum(ceiling(self.columns, lanes), least))
        self.extents = [*(circuit.given("rows", x) for x in rows), self.words]
        self._longest = max(-(-(most + self._margins[-1]) // lanes), least)
        self.most_words: int = value_of(self.words) or self._longest
        self._checked: set[int] = set()

    def stride(self, axis: int) -> Expr:
        """In words. That of the axis -1 is the size of the frame."""
        return self.circuit.given("stride", product(self.extents[axis + 1 :]))

    def flat(self, offset: Offset) -> Expr:
        """An offset, of which the last part counts words, as a distance in a stream."""
        return sum((self.stride(k) * x for k, x in enumerate(offset) if x), ZERO)

    def capacity(self, axis: int) -> int:
        """The most words that a step along `axis` may take. The host checks that they suffice."""
        stride, most = self.stride(axis), self.circuit.fpga.max_row
        if (known := value_of(stride)) is not None:
            return int(known)
        if axis == self.rank - 2:
            room, size, limit, kind = self.most_words, self._row, most, "rows"
        else:
            room = self._longest * (_ROWS_IN_PLANE + self._margins[-2])
            size, limit, kind = stride * self.lanes, room * self.lanes, "padded planes"
        if axis not in self._checked:
            self._checked.add(axis)
            message = (
                f"the buffers on the chip hold {kind} of {limit} elements, not {{}}; {_REMEDY}"
            )
            source = self.circuit.source
            message = f"line {source.line}: {message}"
            check = Check(
                at_most(size, limit), "builtins:ValueError", message, (size,), source=source
            )
            self.circuit.prelude.append(check)
        return room

    @contextmanager
    def rows(self, body: Body, axes: Sequence[int]) -> Iterator[dict[Symbol, Expr]]:
        """Loops along these outer axes, and gives their positions."""
        with ExitStack() as loops:
            counts = {k: loops.enter_context(body.loop("row", self.extents[k])) for k in axes}
            yield {position(k): self.low[k] + x for k, x in counts.items()}
