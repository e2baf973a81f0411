"""Lets a short innermost map note what it overwrites, so that it can be run a second time."""

from collections.abc import Iterator
from dataclasses import replace

from headrace.expr import BOOL, FALSE, TRUE, Expr, Load, Symbol, Type, index, substitute
from headrace.ir import Alloc, Block, Branch, Let, Map, Node, Tasklet, effects, walk, with_blocks
from headrace.transforms.core.base import Context, Refusal
from headrace.transforms.primitives.parallel import serialize
from headrace.transforms.primitives.storage import scalar


class UndoLog:
    """`saving` goes before the map, `body` takes the place of its body, and `restoring` follows it.

    A store that the second run will surely make again, and that nothing reads, is not noted.
    """

    def __init__(self, context: Context, loop: Map, most_iterations: int) -> None:
        self._context, self._loop, self._size = context, loop, index(most_iterations)
        self._local = {x.container.name for x in walk(loop.body) if isinstance(x, Alloc)}
        self._changed = context.dependences.changed_by(loop) | self._local
        self._read = context.dependences.with_aliases(effects(loop).reads)
        self._values: dict[Symbol, Expr] = {}
        self._scalars: dict[Load, Load] = {}
        self._unmarking: list[Node] = []
        self._undoing: list[Node] = []
        self.saving: list[Node] = []
        noting = tuple(self._noting(loop.body, is_certain=True))
        self.body = *self._unmarking, *noting
        self.restoring: Block = tuple(
            Tasklet(x, old, source=loop.source) for x, old in self._scalars.items()
        )
        if self._undoing:
            undoing = replace(loop, body=tuple(reversed(self._undoing)))
            self.restoring += context.clone((serialize(undoing, is_cold=True),))

    def _noting(self, block: Block, is_certain: bool) -> Iterator[Node]:
        for node in block:
            if isinstance(node, Let):
                self._values[node.symbol] = substitute(node.value, self._values)
            elif isinstance(node, Tasklet) and node.target.container not in self._local:
                yield from self._note(node, is_certain)
            yield with_blocks(node, (self._noting(side, False) for side in node.blocks))

    def _note(self, store: Tasklet, is_certain: bool) -> Iterator[Node]:
        target, source = store.target, store.source
        if type(store) is not Tasklet:
            raise Refusal("other threads may already have seen its updates")
        if not target.operands:
            if target not in self._scalars:
                self._scalars[target], declaration = scalar(self._context, "old", target, source)
                self.saving += declaration
            return
        if is_certain and not store.wcr and target.container not in self._read:
            return
        element = substitute(target, self._values)
        assert isinstance(element, Load)
        if any(y.container in self._changed for x in element.operands for y in x.loads):
            raise Refusal(f"it overwrites what tells where it wrote to {target.container}")
        old = self._column("old", target.type)
        yield Tasklet(old, target, source=source)
        undoing: Node = Tasklet(element, old, source=source)
        if not is_certain:
            is_stored = self._column("is_stored", BOOL)
            self._unmarking.append(Tasklet(is_stored, FALSE, source=source))
            yield Tasklet(is_stored, TRUE, source=source)
            undoing = Branch(is_stored, (undoing,), source=source)
        self._undoing.append(undoing)

    def _column(self, name: str, type: Type) -> Load:
        """This iteration's element of a new array."""
        column = self._context.allocate(name, type, (self._size,))
        self.saving.append(Alloc(column, source=self._loop.source))
        return column.at(self._loop.symbol - self._loop.start)
