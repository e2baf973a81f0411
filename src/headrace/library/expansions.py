"""Expansions: the ways to turn a library node into other nodes, each under a name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from headrace.analysis import Facts
from headrace.ir import Block, Container, Library, Machine, Names

L = TypeVar("L", bound=Library)


@dataclass(frozen=True)
class Surroundings:
    """What an expansion may know of the place where its node stands."""

    names: Names
    containers: dict[str, Container]
    facts: Facts
    strict: bool
    is_in_map: bool
    machine: Machine


class Unsuitable(Exception):
    """This expansion does not suit this node, for the reason given. The next one is tried."""


Expansion = Callable[[L, Surroundings], Block]
EXPANSIONS: dict[type[Library], dict[str, Expansion[Any]]] = {}


def expansion(kind: type[L], name: str) -> Callable[[Expansion[L]], Expansion[L]]:
    """Registers an expansion. Its nodes may be library nodes, which are expanded in turn."""

    def register(function: Expansion[L]) -> Expansion[L]:
        EXPANSIONS.setdefault(kind, {})[name] = function
        return function

    return register
