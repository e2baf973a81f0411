"""The CPU target: C with OpenMP threads and vector loops."""

from headrace.targets.cpu.target import LOWER, Program, build, emit, machine

__all__ = ["LOWER", "Program", "build", "emit", "machine"]
