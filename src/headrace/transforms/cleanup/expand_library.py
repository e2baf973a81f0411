"""Replaces each library node by its first expansion that suits it.

    s[] = Reduce(a[0:n])     ->     s[] = 0;  map i in 0:n: s[] <add>= a[i]

The order is the option `implementation`, else the node's own, else the user's list for the node's
title or class, else the target's.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from headrace.ir import Graph, Library, Trait, walk
from headrace.library import EXPANSIONS, Expansion, Surroundings, Unsuitable
from headrace.library.nested import Nested
from headrace.runtime.declared import DECLARED
from headrace.runtime.errors import CompileError
from headrace.transforms.core.base import Cursor, Refusal, Settings, Transformation
from headrace.transforms.core.options import require_name
from headrace.transforms.core.plan import Note


@dataclass(frozen=True)
class ExpandLibrary(Transformation):
    implementation: str | None = None

    candidates = Library
    _needs = Trait.WINDOWS

    def _check_options(self) -> None:
        require_name("implementation", self.implementation, "one of a node's implementations")

    def __call__(self, graph: Graph, settings: Settings) -> Graph:
        for key, names in settings.libraries.items():
            _check_choice(graph, key, names)
        return super().__call__(graph, settings)

    def apply(self, cursor: Cursor[Library]) -> None:
        node, context = cursor.node, cursor.context
        settings, kind = context.settings, node.title.partition("@")[0]
        known = _expansions(type(node)) | getattr(node, "expansions", {})
        offered = [name for name in settings.machine.implementations if name in known]
        wanted = settings.libraries.get(node.title, settings.libraries.get(kind, offered))
        at = Surroundings(
            context.names,
            context.containers,
            context.facts,
            settings.strict,
            cursor.is_in_map,
            settings.machine,
        )
        reasons, chosen = [], self.implementation or node.implementation
        for name in [chosen] if chosen else wanted:
            if name not in known:
                reasons.append(f"{name}: it is not one of {sorted(known)}")
                continue
            try:
                block = known[name](node, at)
            except Unsuitable as reason:
                reasons.append(f"{name}: {reason}")
                settings.notes.append(Note(_attempt(node, name), node.source, str(reason)))
                continue
            settings.notes.append(Note(_attempt(node, name), node.source, None))
            context.declare(block)
            return cursor.replace(block, revisit=True)
        failure = f"no implementation of {kind} applies ({'; '.join(reasons) or 'none is allowed'})"
        if context.is_requested:
            raise Refusal(failure)
        raise CompileError(
            f"{node.source}: {failure}.\nAllow another one in the option `libraries`."
        )


def _attempt(node: Library, implementation: str) -> str:
    """Such as "Product blas": the class that has the implementation, and its name."""
    owners = (x for x in type(node).__mro__ if implementation in EXPANSIONS.get(x, {}))
    return f"{next(owners, type(node)).__name__} {implementation}"


def _expansions(kind: type[Library]) -> dict[str, Expansion[Any]]:
    """Its own, and those of the classes that it derives from."""
    tables = (EXPANSIONS.get(base, {}) for base in reversed(kind.__mro__))
    return {name: function for table in tables for name, function in table.items()}


def _kinds(base: type[Library]) -> Iterator[type[Library]]:
    """The classes that nodes have: those from which no other derives."""
    for kind in base.__subclasses__():
        yield from _kinds(kind) if kind.__subclasses__() else [kind]


def _check_choice(graph: Graph, key: str, names: Sequence[str]) -> None:
    kinds = {kind.__name__: set(_expansions(kind)) for kind in _kinds(Library)} | DECLARED
    for node in walk(graph.body):
        if own := getattr(node, "expansions", None):
            name = node.title.partition("@")[0]
            kinds[name] = {*own, *kinds.get(name, ())}
    kind = re.sub(r"@[1-9]\d*$", "", str(key))
    if kind not in kinds:
        raise CompileError(
            f"the option `libraries` has the key {key!r}, which names no library node.\n"
            f"Use one of {', '.join(sorted(kinds))}, alone or with a line, as in 'MatMul@12'."
        )
    known = kinds[kind]
    for name in names:
        if name not in known:
            raise CompileError(
                f"the option `libraries` asks for {name!r}, which is no implementation of {kind}.\n"
                f"Choose from {', '.join(sorted(known))}."
            )


class InlineSDFG(ExpandLibrary):
    """Replaces a nested graph by its body.

        scale@7(a[i, 0:n], 2.0)     ->     map j in 0:n: a[i, j] = a[i, j] * 2.0

    Other library nodes stay as they are, those of the nested graph included.
    """

    candidates: ClassVar[Any] = Nested
