"""The values that are compiled in, and what a later call must have in their place."""

import enum
import re
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from headrace.runtime.probes import Test, qualified_name

BY_VALUE = (
    bool,
    str,
    bytes,
    type(None),
    type(...),
    type(NotImplemented),
    range,
    np.dtype,
    enum.Enum,
    CodeType,
)


def is_plain_constant(value: Any) -> bool:
    """Whether it can be compiled in, and told from others by equality."""
    return isinstance(value, BY_VALUE) or type(value) in (int, float, complex)


def constant_text(value: Any) -> str:
    """What must stay the same of a value that is compiled in."""
    test = test_for(value)
    if test == Test.LENGTH:
        return f"the keys {list(value)}" if isinstance(value, dict) else f"{len(value)} items"
    if test == Test.EQUAL:
        return repr(value)
    return without_own_module(qualified_name(value if test == Test.SAME else type(value)))


def without_own_module(text: str) -> str:
    """Saved graphs hold these texts, so they must not say where inside Headrace a thing lives."""
    return re.sub(r"^headrace[\w.]*:", "headrace:", text)


def test_for(value: Any) -> Test:
    if is_plain_constant(value):
        return Test.EQUAL
    if isinstance(value, tuple | list | dict):
        return Test.LENGTH
    is_named = isinstance(value, ModuleType) or (callable(value) and hasattr(value, "__name__"))
    return Test.SAME if is_named else Test.TYPE
