"""Runs a map's iterations one after another, in rising order. That is always legal.

map k in 0:n: s[] <add>= a[k]     ->     loop k in 0:n: s[] <add>= a[k]
"""

from headrace.ir import Loop, Map
from headrace.transforms.core.base import Cursor, Transformation


class MapToForLoop(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor) -> None:
        old = cursor.node
        assert isinstance(old, Map)
        cursor.replace([Loop(old.symbol, old.start, old.stop, old.body, source=old.source)])
