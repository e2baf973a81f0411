"""The rows of the mapping whose stored fields are not the fields of their class, one for one.

Each function changes the fields of one record, which it gets by their names inside.
"""

from typing import Any

from headrace.files.rows import Lookup, is_not
from headrace.ir import FPGA, GPU
from headrace.library import messages


def write_device(graph: dict[str, Any]) -> None:
    device = graph["device"]
    graph["offload"] = device if isinstance(device, GPU) else None
    graph["fpga"] = device if isinstance(device, FPGA) else None


def read_device(graph: dict[str, Any]) -> None:
    gpu, fpga = graph.pop("offload"), graph.pop("fpga")
    if not isinstance(gpu, GPU | None):
        raise is_not(gpu, "an Offload")
    if not isinstance(fpga, FPGA | None):
        raise is_not(fpga, "an FPGA")
    if gpu and fpga:
        raise ValueError("a graph cannot be for both a GPU and an FPGA")
    graph["device"] = gpu or fpga


def write_function(known: Lookup[str], call: dict[str, Any]) -> None:
    stored = known.write(f"{call['header']}/{call['function']}")
    call["header"], call["function"] = stored.split("/")


def read_function(known: Lookup[str], call: dict[str, Any]) -> None:
    inside = known.read(f"{call.get('header')}/{call.get('function')}")
    call["header"], call["function"] = inside.split("/")
    call["is_ordered"] = messages.communicates(call["header"], call.get("inputs", ()))
