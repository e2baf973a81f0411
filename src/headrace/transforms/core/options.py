"""Checks of options, and the default of one that names a container: the first that suits."""

from collections.abc import Callable, Iterable

from headrace.ir import Block
from headrace.transforms.core.base import Refusal

_LARGEST_COUNT = 2**31  # So that no index of a tile overflows.


def require_name(option: str, value: object, of: str = "a container") -> None:
    if not isinstance(value, str | None):
        raise ValueError(f"{option} must be the name of {of}, not {value!r}")


def require_count(option: str, value: object, least: int = 1) -> None:
    if type(value) is not int or not least <= value <= _LARGEST_COUNT:
        raise ValueError(f"{option} must be an int from {least} to 2**31, not {value!r}")


def require_flag(option: str, value: object) -> None:
    if type(value) is not bool:
        raise ValueError(f"{option} must be True or False, not {value!r}")


def first_possible(
    rewrite: Callable[[str], Block], names: Iterable[str], wanted: str | None, kind: str
) -> Block:
    """`rewrite` of the wanted name, or else of the first that it does not refuse."""
    names, reasons = list(dict.fromkeys(names)), []
    if not names:
        raise Refusal(f"there are no {kind}")
    if wanted is not None and wanted not in names:
        raise Refusal(f"{wanted} is not among the {kind}: {', '.join(names)}")
    for name in names if wanted is None else [wanted]:
        try:
            return rewrite(name)
        except Refusal as reason:
            reasons.append(str(reason))
    raise Refusal("; ".join(dict.fromkeys(reasons)))
