"""Rewrites of graphs. The catalogue loads on first use, since the optimizer needs only a part."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headrace.transforms.catalogue import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name[0].isupper() or name == "__all__":
        catalogue = importlib.import_module("headrace.transforms.catalogue")
        exported = {x: value for x, value in vars(catalogue).items() if x[0].isupper()}
        if name in (*exported, "__all__"):
            return exported.get(name, sorted(exported))
    raise AttributeError(f"module 'headrace.transforms' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
