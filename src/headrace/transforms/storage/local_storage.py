"""Gives a loop a dense local stand-in for the part of an array that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from headrace.analysis.footprints import Subset, constant_bound, hull
from headrace.analysis.regions import overwrites
from headrace.expr import Const, Load, Op, identity, index, maximum
from headrace.ir import (
    Alloc,
    Block,
    Container,
    For,
    Map,
    Memlet,
    Source,
    Storage,
    Window,
    block_memlets,
    effects,
    elementwise,
    memlets,
    replace_elements,
    stem,
)
from headrace.library import Copy
from headrace.transforms.core.base import Context, Cursor, Refusal, Transformation
from headrace.transforms.core.options import first_possible, require_name
from headrace.transforms.primitives.storage import require_relocatable


@dataclass(frozen=True)
class Local:
    """A transient that stands for the part `box` of `array`."""

    array: Container
    box: Subset
    container: Container
    source: Source

    def element(self, original: Load) -> Load:
        pairs = zip(original.operands, self.box, strict=True)
        return self.container.at(*(i - start for i, (start, _) in pairs))

    def windows(self, part: Subset) -> tuple[Window, Window]:
        """A part of the array, and where it is in the transient."""
        first = self.array.at(*(start for start, _ in part))
        outer = Window(first, self.array.whole.steps, tuple(stop - start for start, stop in part))
        return outer, replace(outer, first=self.element(first))

    def copy_in(self) -> Copy:
        outer, inner = self.windows(self.box)
        return Copy((outer,), (inner,), source=self.source)


@dataclass(frozen=True)
class LocalStorage(Transformation):
    """The transient stands for all that the whole loop touches, and is declared just before it.

    `array` is by default the first that suits. `order` lists its axes from slowest to fastest in
    the transient's memory, by default as they are in the array's.
    """

    array: str | None = None
    order: tuple[int, ...] | None = None

    candidates = For

    def _check_options(self) -> None:
        require_name("array", self.array)
        if (order := self.order) is not None:
            is_axes = isinstance(order, tuple) and all(type(x) is int for x in order)
            if not is_axes or sorted(order) != list(range(len(order))):
                raise ValueError(f"order must list each axis once, as (1, 0) does, not {order!r}")

    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        """The nodes that go before and after the loop."""
        raise NotImplementedError

    def apply(self, cursor: Cursor[For]) -> None:
        loop = cursor.node
        used = (memlet.container for memlet in memlets(loop))
        localized = partial(self._localized, loop, cursor)
        cursor.replace(first_possible(localized, used, self.array, "outside arrays that it uses"))

    def _localized(self, loop: For, cursor: Cursor, name: str) -> Block:
        context = cursor.context
        array = context.containers[name]
        if array.storage in (Storage.STREAM, Storage.REFERENCE):
            raise Refusal(f"{name} is a {array.storage.value}, not an array")
        if self.order is not None and len(self.order) != len(array.shape):
            raise Refusal(f"{name} has {len(array.shape)} axes, and `order` {len(self.order)}")
        require_relocatable((loop,), name)
        accesses = [memlet for memlet in memlets(loop) if memlet.container == name]
        _require_sole_access(loop, name, context)
        box, shape = hull(accesses, array, context.facts), []
        largest = context.thresholds.largest_constant_local_extent
        for start, stop in box:
            most = max(constant_bound(stop - start, context.facts), 0)
            exact = context.facts.simplify(maximum(stop - start, 0))
            shape.append(index(int(most)) if most <= largest else exact)
        fresh = context.names.fresh(f"{stem(name)}_local")
        new = Container(fresh, array.type, tuple(shape), self.order or array.order)
        local = Local(array, box, new, loop.source)
        before, after = self.transfers(local, loop, accesses, context)
        body = replace_elements((loop,), name, local.element)
        block = (Alloc(new, source=loop.source), *before, *body, *after)
        _require_no_race(cursor, block, name)
        context.record("stage", new, array)
        context.containers[fresh] = new
        return block


def _require_sole_access(loop: For, name: str, context: Context) -> None:
    """Nothing in the loop may see that the array and the transient differ."""
    seen = effects(loop)
    is_written = name in seen.writes
    others = context.dependences.with_aliases(frozenset([name])) - {name}
    if clash := others & (seen.writes | seen.reads if is_written else seen.writes):
        raise Refusal(f"{name} may share memory with {min(clash)}, which the loop also uses")
    if seen.calls_back:
        raise Refusal(f"a callback in the loop could use {name}")
    if is_written and seen.exits:
        raise Refusal(f"the loop may be left before {name} is written back")


def _require_no_race(cursor: Cursor, new: Block, name: str) -> None:
    """A box may hold more than the loop touches, and so elements of other iterations of a map."""
    for outer, changed in zip(cursor.ancestors, cursor.ancestors_with(new), strict=True):
        if isinstance(outer, Map):
            known, inside = set(block_memlets(outer.body)), list(block_memlets(changed.blocks[0]))
            added = [x for x in inside if x.container == name and x not in known]
            for found in cursor.context.dependences.between(added, inside, outer):
                if found.distance != (0, 0) and not found.is_reduction:
                    raise Refusal(
                        f"the box around its part of {name} may hold elements that other "
                        f"iterations of the map {outer.symbol} use"
                    )


class InLocalStorage(LocalStorage):
    """Copies what a loop reads of an array into a dense transient, and reads it there.

                                                alloc a_local[32]
    map i in 32*t:minimum(32*t + 32, n):  ->    a_local[...] = Copy(a[32*t:minimum(32*t + 32, n)])
      ... = a[i]                                map i in ...: ... = a_local[i - 32*t]
    """

    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        if any(memlet.is_write for memlet in accesses):
            raise Refusal(f"the loop writes {local.array.name}, so it needs OutLocalStorage")
        return (local.copy_in(),), ()


class OutLocalStorage(LocalStorage):
    """Lets a loop write to a dense transient, which is copied to the array afterwards.

                                                alloc b_local[32]
    map i in 32*t:minimum(32*t + 32, n):  ->    map i in ...: b_local[i - 32*t] = ...
      b[i] = ...                                b[32*t:minimum(32*t + 32, n)] = Copy(b_local[...])

    It starts as a copy of the array, unless the loop overwrites all of it without reading.
    """

    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        if not (writes := [memlet for memlet in accesses if memlet.is_write]):
            raise Refusal(f"the loop only reads {local.array.name}, so it needs InLocalStorage")
        written = hull(writes, local.array, context.facts)
        is_overwritten = overwrites(loop, local.array, context.facts, written)
        outer, inner = local.windows(written)
        back = Copy((inner,), (outer,), source=loop.source)
        return () if is_overwritten else (local.copy_in(),), (back,)


class AccumulateTransient(LocalStorage):
    """Gathers a loop's conflicting writes in a transient, and resolves them into the array once.

                                       alloc c_local[4];  map j in 0:4: c_local[j] = 0
    map k:                             map k:
      map j in 4*t:4*t + 4:     ->       map j in 4*t:4*t + 4: c_local[j - 4*t] <add>= ...
        c[j] <add>= ...                map j in 0:4: c[4*t + j] <add>= c_local[j]
    """

    def transfers(
        self, local: Local, loop: For, accesses: Sequence[Memlet], context: Context
    ) -> tuple[Block, Block]:
        total, name, source = local.container, local.array.name, loop.source
        op, *others = dict.fromkeys(memlet.wcr for memlet in accesses)
        if op is None or None in others:
            raise Refusal(f"not every use of {name} in the loop is a conflict-resolving write")
        if others:
            raise Refusal(f"the loop resolves conflicts in {name} in more than one way")
        if not isinstance(op, Op):
            raise Refusal(
                f"the custom resolution of {name} has no identity, and cannot be regrouped"
            )
        start = identity(op, total.type)
        if op.name == "add" and total.type.is_inexact:
            start = -total.type.dtype.type(0)  # Adding 0.0 would change an element that is -0.0.
        outer, inner = local.windows(local.box)
        names, nothing = context.names, Const(start, total.type)
        reset = elementwise(names, total.shape, total.at, lambda *_: nothing, source, total.order)
        order = local.array.order
        return reset, elementwise(names, outer.shape, outer.at, inner.at, source, order, op)
