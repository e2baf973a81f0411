"""What the optimizer knows of a target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    has_fma: bool = False
    implementations: tuple[str, ...] = ("portable",)  # Of library nodes, the preferred first.
