"""NVIDIA GPUs: maps become kernels, which the host's C launches."""

from headrace.targets.cuda.target import LOWER, emit, machine

__all__ = ["LOWER", "emit", "machine"]
