"""Replaces each library node by its first expansion that suits it.

    s[] = Reduce(a[0:n])     ->     s[] = 0;  map i in 0:n: s[] <add>= a[i]

The order is the node's own `implementation`, else the user's list for the node's title or class,
else the target's.
"""

from typing import Any

from headrace.ir import Alloc, Library, Map, View, walk
from headrace.library import EXPANSIONS, Expansion, Surroundings, Unsuitable
from headrace.runtime.errors import CompileError
from headrace.transforms.base import Cursor, Transformation


class ExpandLibrary(Transformation):
    candidates = Library

    def apply(self, cursor: Cursor) -> None:
        node, context = cursor.node, cursor.context
        assert isinstance(node, Library)
        settings, known, kind = context.settings, _expansions(type(node)), type(node).__name__
        offered = [name for name in settings.machine.implementations if name in known]
        wanted = settings.libraries.get(node.title, settings.libraries.get(kind, offered))
        is_in_map = any(isinstance(ancestor, Map) for ancestor in cursor.ancestors)
        at = Surroundings(
            context.names,
            context.containers,
            context.facts,
            settings.strict,
            is_in_map,
            settings.machine,
        )
        reasons = []
        for name in [node.implementation] if node.implementation else wanted:
            try:
                if name not in known:
                    raise Unsuitable(f"there is no such implementation, only {', '.join(known)}")
                block = known[name](node, at)
            except Unsuitable as reason:
                reasons.append(f"{name}: {reason}")
                continue
            declared = (x.container for x in walk(block) if isinstance(x, Alloc | View))
            context.containers.update((container.name, container) for container in declared)
            return cursor.replace(block, revisit=True)
        raise CompileError(
            f"{node.source}: no implementation of {kind} applies ({'; '.join(reasons) or 'none is allowed'}).\n"
            "Allow another one in the option `libraries`."
        )


def _expansions(kind: type[Library]) -> dict[str, Expansion[Any]]:
    """Its own, and those of the classes that it derives from."""
    tables = (EXPANSIONS.get(base, {}) for base in reversed(kind.__mro__))
    return {name: function for table in tables for name, function in table.items()}
