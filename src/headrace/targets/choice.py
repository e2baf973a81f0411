"""Sends each step after the optimizer to the target that a machine record names."""

import importlib
from dataclasses import replace
from typing import Protocol, cast

from headrace.ir import Graph, Machine
from headrace.targets import cpu
from headrace.transforms.core.base import Settings
from headrace.transforms.devices.message_places import require_places_for_messages
from headrace.transforms.pipelines import Pass


class Target(Protocol):
    """What the package of a target exports."""

    LOWER: list[Pass]

    def machine(self, target: str) -> Machine: ...

    def emit(self, graph: Graph, settings: Settings) -> cpu.Program: ...


def _package(target: str) -> Target:
    """Each loads when first needed. A simulator is part of its hardware's package."""
    return cast(Target, importlib.import_module(f"headrace.targets.{target.removesuffix('-sim')}"))


def machine(target: str) -> Machine:
    return _package(target).machine(target)


def lowering(settings: Settings) -> list[Pass]:
    spread = [importlib.import_module("headrace.distribute").distribute] if settings.ranks else []
    return [require_places_for_messages, *spread, *_package(settings.machine.target).LOWER]


def emit(graph: Graph, settings: Settings) -> cpu.Program:
    if settings.ranks:
        ranks = importlib.import_module("headrace.targets.cpu.ranks")
        own = cpu.emit(graph, settings, ranks.RankUnit(graph, settings.ranks))
        return replace(own, imports=own.imports | ranks.IMPORTS)
    return _package(settings.machine.target).emit(graph, settings)
