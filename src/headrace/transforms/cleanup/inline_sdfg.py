"""Replaces a nested graph by its body.

    scale@7(a[i, 0:n], 2.0)     ->     map j in 0:n: a[i, j] = a[i, j] * 2.0

Other library nodes stay as they are, those of the nested graph included.
"""

from typing import Any, ClassVar

from headrace.library.nested import Nested
from headrace.transforms.cleanup.expand_library import ExpandLibrary


class InlineSDFG(ExpandLibrary):
    candidates: ClassVar[Any] = Nested
