"""The nodes by which the host's code uses a device."""

from dataclasses import dataclass
from typing import NamedTuple

from headrace.ir import Block, Container, Operation


class DeviceCode(NamedTuple):
    """A GPU's kernel, or with a `name`, one processing element of an FPGA's."""

    name: str | None
    body: Block
    arrays: tuple[Container, ...]  # Those that it uses without declaring them.


@dataclass(frozen=True, eq=False)
class Movement(Operation):
    """Moves its operands between the host and a device, or says that they need not move."""

    NEEDS_OWNERS = True


@dataclass(frozen=True, eq=False)
class OnDevice(Movement):
    """Brings its operands to the device, and works on them there."""

    def code(self) -> list[DeviceCode]:
        """What it runs, unless that is a library's."""
        return []


@dataclass(frozen=True, eq=False)
class Fetch(Movement):
    """Brings its operands to the host. The device copies of its outputs are then stale."""

    is_result: bool = False  # They are only returned, and so may stay on the device.
    calls_back: bool = False  # What follows it has effects that the graph does not show.


@dataclass(frozen=True, eq=False)
class Clear(Movement):
    """Notes that its outputs are undefined, so that neither side has anything to copy."""
