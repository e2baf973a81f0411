"""Programs that use the Python language, by topic; `test_language.py` compares them with Python.

They are kept out of test modules, where pytest would rewrite their `assert` statements.
"""

from collections import defaultdict

CALLS = defaultdict(list)


def call(*args, raises=None):
    """Registers a call of the decorated function. Stack it for more calls."""

    def register(function):
        CALLS[function].append((args, raises))
        return function

    return register
