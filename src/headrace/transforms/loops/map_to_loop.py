"""Runs a map's iterations one after another, in rising order. That is always legal.

map k in 0:n: s[] <add>= a[k]     ->     loop k in 0:n: s[] <add>= a[k]
"""

from headrace.ir import Map
from headrace.transforms.core.base import Cursor, Transformation
from headrace.transforms.primitives.parallel import serialize


class MapToForLoop(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        old = cursor.node
        cursor.replace([serialize(old)])
