"""Turns a copy into maps, which other transformations can then tile or fuse.

b[0:n, 0:m] = Copy(a[0:n, 0:m])     ->     map i in 0:n: map j in 0:m: b[i, j] = a[i, j]
"""

from headrace.library.copy import Copy, as_maps
from headrace.transforms.core.base import Cursor, Transformation


class CopyToMap(Transformation):
    candidates = Copy

    def apply(self, cursor: Cursor[Copy]) -> None:
        node, context = cursor.node, cursor.context
        cursor.replace(as_maps(node, context.names, context.containers))
