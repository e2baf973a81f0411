"""What a transformation is, and the sweep that applies one to a whole graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from headrace.analysis import Dependences, Facts
from headrace.expr import TRUE, Expr, negate
from headrace.ir import (
    Alloc,
    Block,
    Branch,
    For,
    Graph,
    Machine,
    Names,
    Node,
    Ranks,
    Source,
    View,
    containers,
    effects,
    walk,
    with_blocks,
)


class Refusal(Exception):
    """A transformation does not apply at a candidate, for the reason given."""


class Note(NamedTuple):
    transformation: str
    source: Source
    refusal: str | None  # None if it was applied.


@dataclass
class Settings:
    machine: Machine = field(default_factory=Machine)
    strict: bool = False
    libraries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    ranks: Ranks | None = None
    flushes_denormals: bool = False  # On a CPU. Whoever sets it has shown that it does no harm.


class Context:
    """What is known of the whole graph during one sweep."""

    def __init__(self, graph: Graph, settings: Settings, is_requested: bool = False) -> None:
        self.graph, self.settings = graph, settings
        self.thresholds = settings.machine.thresholds
        self.is_requested = is_requested  # By a user, and so only its legality counts.
        self.names = Names(graph)
        self.containers = containers(graph)
        self.facts = Facts.on_entry(graph)
        self.dependences = Dependences(self.facts, self.containers)

    @cached_property
    def visible(self) -> frozenset[str]:
        """The containers that the caller can still see after an exception."""
        return self.dependences.with_aliases(frozenset(x.name for x in self.graph.arguments))

    def exposes(self, node: Node) -> bool:
        """Whether an exception must find its writes all made if they come first, and else none."""
        return not self.visible.isdisjoint(effects(node).writes)

    def declare(self, block: Block) -> None:
        """Makes the containers of new nodes known to the rest of the sweep."""
        declared = (x.container for x in walk(block) if isinstance(x, Alloc | View))
        self.containers.update((x.name, x) for x in declared)

    def advise_against(self, reason: str) -> None:
        """Refuses a rewrite that is legal but would not pay, unless a user has asked for it."""
        if not self.is_requested:
            raise Refusal(reason)


_REMOVED = Node()


class Cursor:
    """A place in a block that is being edited."""

    def __init__(self, context: Context, block: Block, ancestors: tuple[Node, ...]) -> None:
        self.context, self.ancestors = context, ancestors
        self.nodes = list(block)
        self.index = 0
        self._last_uses: dict[str, int] = {}

    @property
    def node(self) -> Node:
        return self.nodes[self.index]

    @property
    def block(self) -> Block:
        return tuple(node for node in self.nodes if node is not _REMOVED)

    def replace(self, new: Iterable[Node], since: int | None = None, revisit: bool = False) -> None:
        """Replaces the nodes from `since` up to this one. The sweep goes on after the new nodes."""
        start, new = self.index if since is None else since, list(new)
        self.nodes[start : self.index + 1] = new
        self.index = start if revisit else start + len(new)

    def remove_ahead(self, position: int) -> None:
        """Removes a later node."""
        self.nodes[position] = _REMOVED

    def last_use(self, container: str) -> int:
        """The position of the last node that touches a container declared here or later."""
        if not self._last_uses:  # Counted from the end, which edits up to here do not move.
            self._note_uses(range(len(self.nodes)))
        return len(self.nodes) + self._last_uses.get(container, -len(self.nodes))

    def replace_ahead(self, position: int, node: Node) -> None:
        """Replaces a later node."""
        self.nodes[position] = node
        if self._last_uses:
            self._note_uses([position])

    def insert_ahead(self, position: int, new: Iterable[Node]) -> None:
        """Puts nodes before a later one."""
        self.nodes[position:position] = new
        self._last_uses.clear()

    def _note_uses(self, positions: Iterable[int]) -> None:
        for position in positions:
            seen, from_end = effects(self.nodes[position]), position - len(self.nodes)
            for name in seen.reads | seen.writes:
                self._last_uses[name] = max(self._last_uses.get(name, from_end), from_end)


def entered(node: Node, facts: Facts) -> tuple[Expr, ...]:
    """Declares a loop's variable, and gives the condition under which each block runs."""
    if isinstance(node, For):
        facts.enter(node)
    return (node.condition, negate(node.condition)) if isinstance(node, Branch) else (TRUE,)


class Transformation:
    """One rewrite. Its candidates are the nodes of the class `candidates`.

    One with options is a frozen dataclass, whose fields hold numbers, strings and tuples of those.
    One whose candidate is the whole `Graph` defines `__call__` in place of `apply`.
    """

    candidates: ClassVar[type[Node] | type[Graph]]
    inner_first: ClassVar[bool] = False
    _noted_as: ClassVar[str] = ""  # If not by the name of its class.
    _suits_streams: ClassVar[bool] = True  # Otherwise a pipeline skips it on a spatial machine.

    def __post_init__(self) -> None:
        for name, value in options_of(self).items():
            object.__setattr__(self, name, _plain(value))
        self._check_options()

    def _check_options(self) -> None:
        """Raises ValueError for one that could never apply."""

    def apply(self, cursor: Cursor) -> None:
        """Calls `cursor.replace`, or raises `Refusal`; does neither if this is no candidate."""
        raise NotImplementedError

    def __call__(self, graph: Graph, settings: Settings) -> Graph:
        if settings.machine.is_spatial and not self._suits_streams:
            return graph
        return replace(graph, body=self._sweep(Context(graph, settings), graph.body, ()))

    def _sweep(self, context: Context, block: Block, ancestors: tuple[Node, ...]) -> Block:
        steps = (self._descend, self._visit) if self.inner_first else (self._visit, self._descend)
        for step in steps:
            with context.facts.scope():
                block = step(Cursor(context, block, ancestors))
        return block

    def _visit(self, cursor: Cursor) -> Block:
        notes, name = cursor.context.settings.notes, self._noted_as or type(self).__name__
        while cursor.index < len(cursor.nodes):
            node, index = cursor.node, cursor.index
            try:
                if isinstance(node, self.candidates):
                    self.apply(cursor)
            except Refusal as refusal:
                notes.append(Note(name, node.source, str(refusal)))
            if cursor.index == index and cursor.nodes[index : index + 1] == [node]:
                cursor.context.facts.pass_over(node)
                cursor.index += 1
            else:
                notes.append(Note(name, node.source, None))
        return cursor.block

    def _descend(self, cursor: Cursor) -> Block:
        facts = cursor.context.facts
        for index, node in enumerate(cursor.nodes):
            if node.BLOCKS:
                blocks = []
                for block, case in zip(node.blocks, entered(node, facts), strict=True):
                    with facts.scope(case):
                        blocks.append(self._sweep(cursor.context, block, (*cursor.ancestors, node)))
                cursor.nodes[index] = with_blocks(node, blocks)
            facts.pass_over(node)
        return tuple(cursor.nodes)


def options_of(transformation: Any) -> dict[str, Any]:
    declared = fields(transformation) if is_dataclass(transformation) else ()
    return {x.name: getattr(transformation, x.name) for x in declared if x.init}


def _plain(option: Any) -> Any:
    """As it comes back from a file: a list is a tuple, and a NumPy number a Python one."""
    if type(option) in (list, tuple):
        return tuple(map(_plain, option))
    return option.item() if isinstance(option, np.generic) else option
