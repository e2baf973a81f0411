"""Cases for each family of supported functions; `test_families.py` compares them with NumPy."""

from typing import Any, NamedTuple


class Case(NamedTuple):
    function: Any
    args: tuple
    tolerance: float | None
    raises: type | None


CASES: list[Case] = []


def case(*args, tolerance=None, raises=None):
    """Registers a call of the decorated function. Stack it for more calls."""

    def register(function):
        CASES.append(Case(function, args, tolerance, raises))
        return function

    return register
