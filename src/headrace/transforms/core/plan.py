"""The record of what the optimizer has done, and of the choices that it could have made otherwise.

A policy is a pure function of the graph, the machine and the choices. So the choices that depart
from the defaults are all that is needed to replay a plan.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from headrace.ir import Container, For, Source

Departures = Mapping[str, int]  # For the key of a choice, the number of the option to take.


class Choice(NamedTuple):
    key: str
    options: tuple[Any, ...]  # The default comes first.
    taken: int

    @property
    def kind(self) -> str:
        """Its key without the line."""
        return re.sub(r"@\d+", "", self.key)

    def __str__(self) -> str:
        others = (x for k, x in enumerate(self.options) if k != self.taken)
        name = self.key.partition(" ")[2]
        return f"{name} = {self.options[self.taken]} (or {', '.join(map(str, others))})"


class Note(NamedTuple):
    transformation: str
    source: Source
    refusal: str | None  # None if it was applied.
    steps: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()


def plan_lines(notes: Iterable[Note]) -> Iterator[str]:
    for note in notes:
        if note.steps or note.choices:
            steps = "; ".join(note.steps) or "nothing"
            yield f"line {note.source.line}, {note.transformation}: {steps}"
            yield from (f"    {choice}" for choice in note.choices)


def step(primitive: str, arguments: Iterable[Any]) -> str:
    """One use of a primitive, as the plan shows it."""
    named = (x.symbol if isinstance(x, For) else x for x in arguments)
    texts = (x.name if isinstance(x, Container) else str(x) for x in named)
    return f"{primitive}({', '.join(x if len(x) <= 60 else f'{x[:56]} ...' for x in texts)})"
