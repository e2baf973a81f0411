"""The CPU target, whose programs are all host code. Devices take their hosts' lowering from it."""

from headrace.targets.cpu.target import LOWER, emit, machine

__all__ = ["LOWER", "emit", "machine"]
