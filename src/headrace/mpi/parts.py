"""The memory of one rank's part of a distributed array."""

import contextlib
import math
import mmap
from typing import Any

import numpy as np

from headrace.mpi.exchange import Side, exchange
from headrace.mpi.grids import ProcessGrid
from headrace.mpi.layouts import Layout, regions
from headrace.runtime.host import MAP_NORESERVE
from headrace.runtime.ranks.team import Array

_LARGE_BYTES = 1 << 22


class Part:
    """It starts as zeros. A block of rows lies where compiled code expects it, in `mapping`."""

    def __init__(self, grid: ProcessGrid, layout: Layout, dtype: Any) -> None:
        self.grid, self.layout = grid, layout
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if self.dtype.hasobject or self.dtype.shape or not self.dtype.itemsize:
            raise TypeError(f"a distributed array cannot have the dtype {self.dtype}")
        self.team, self.regions = grid._team, regions(layout)
        self.region, self.mapping = self.regions[self.team.rank], None
        self.is_in_boxes = self.regions == regions(layout.in_blocks())
        is_in_rows = self.is_in_boxes and all(x.size == x.extent for x in self.regions[0][1:])
        if is_in_rows and self.dtype.isnative:
            self.mapping = Mapping(self, self.dtype)
            self.local = self.mapping.local
        else:
            self.local = np.zeros([x.size for x in self.region], self.dtype)

    @property
    def side(self) -> Side:
        return Side(self.local, self.regions)

    @property
    def facts(self) -> object:
        return self.layout, self.dtype

    def fill_from(self, source: "Part") -> None:
        """Inside `together`."""
        exchange(self.team, (source.facts, self.facts), (source.side, self.side))


class Mapping:
    """An array of the global shape, whose pages exist only once they are touched."""

    def __init__(self, part: Part, dtype: np.dtype[Any]) -> None:
        shape, flags = part.layout.shape, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
        self._pages = mmap.mmap(-1, max(math.prod(shape) * dtype.itemsize, 1), flags)
        self.whole: Array = np.ndarray(shape, dtype, self._pages)
        self.local: Array = self.whole[tuple(slice(x.first, x.first + x.size) for x in part.region)]
        is_dense = self.local.flags.c_contiguous and self.local.nbytes >= _LARGE_BYTES
        with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
            self._pages.madvise(mmap.MADV_HUGEPAGE if is_dense else mmap.MADV_NOHUGEPAGE)

    def trim(self) -> None:
        """Gives back the pages before and after the local part, where other ranks' data landed."""
        ends = np.lib.array_utils.byte_bounds(self.local)
        start, stop = (x - self.whole.ctypes.data if self.local.size else 0 for x in ends)
        if before := start - start % mmap.PAGESIZE:
            self._pages.madvise(mmap.MADV_DONTNEED, 0, before)
        if (after := stop + -stop % mmap.PAGESIZE) < len(self._pages):
            self._pages.madvise(mmap.MADV_DONTNEED, after)
