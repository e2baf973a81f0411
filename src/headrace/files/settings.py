"""The names in a history and in the option `libraries`, between a graph's handle and a file.

A name that the mapping lacks is a user's, and stays as it is.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace.files import mapping
from headrace.files.rows import words

Step = tuple[str, Mapping[str, Any], str | None]  # A name, options and a label.


class Renaming(NamedTuple):
    nodes: Mapping[str, str]
    steps: Mapping[str, tuple[str, Mapping[str, str]]]  # The new name, and those of the options.

    def libraries(self, chosen: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        return {self.nodes.get(node, node): names for node, names in chosen.items()}

    def step(self, step: Step) -> Step:
        name, options, label = step
        name, new = self.steps.get(name, (name, {}))
        if label and "@" in label:  # The title of a node, such as `MatMul@12`.
            kind, _, line = label.partition("@")
            label = f"{self.nodes.get(kind, kind)}@{line}"
        return name, {new.get(option, option): x for option, x in options.items()}, label


def _inverse(names: Mapping[str, str]) -> dict[str, str]:
    return {new: old for old, new in names.items()}


READING = Renaming(
    {name: row.kind.__name__ for name, row in mapping.NODES.items()},
    {x: (y, words(row)) for step, row in mapping.STEPS.items() for x, y in words(step).items()},
)
WRITING = Renaming(
    _inverse(READING.nodes),
    {inside: (name, _inverse(options)) for name, (inside, options) in READING.steps.items()},
)
