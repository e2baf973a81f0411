"""Schedules that take several loop nests, or several time steps, over the grid in one pass."""

from headrace.transforms.sweeps.time_tiling import TimeTiling
from headrace.transforms.sweeps.wavefront import Wavefront

__all__ = ["TimeTiling", "Wavefront"]
