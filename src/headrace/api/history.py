"""The steps that a user has taken on a graph, in a form that can be saved and replayed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from headrace import transforms
from headrace.ir.reflection import class_name, subclasses
from headrace.transforms.cleanup.replace import Replace
from headrace.transforms.core.base import Transformation, options_of


class Step(NamedTuple):
    name: str  # "simplify", "optimize", a class of the catalogue, or a user's `module:class`.
    options: Mapping[str, Any]
    at: str | None


def step_for(transformation: Transformation, at: str) -> Step:
    return Step(class_name(type(transformation)), options_of(transformation), at)


def as_step(item: Any) -> Step:
    match item:
        case [str(name), Mapping() as options, str() | None as at]:
            return Step(name, options, at)
    raise TypeError(f"a step of a history is a name, options and a label, not {item!r}")


def transformation_for(step: Step) -> Transformation:
    if ":" in step.name:
        kind = {class_name(x): x for x in subclasses(Transformation)}.get(step.name)
    elif step.name == Replace.__name__:
        kind = Replace
    else:  # The optimizer's own rewrites may change in any release, so no history can name one.
        kind = getattr(transforms, step.name) if step.name in transforms.__all__ else None
    if kind is None or not issubclass(kind, Transformation):
        raise ValueError(
            f"the history names {step.name!r}, which is no transformation; "
            "import the module that defines it"
        )
    return kind(**step.options)
