"""Places each kernel's arrays in the banks of the device's memory."""

from collections import Counter
from dataclasses import replace

from headrace.ir import FPGA, Block, Graph, Node, splice
from headrace.targets.hls.nodes import Launch
from headrace.transforms.core.base import Context, Settings

MOST_PORTS = 15  # That Vitis connects to one bank, from all kernels together.
_USUAL_BANKS = tuple(f"DDR[{k}]" for k in range(4))


def place_in_banks(graph: Graph, settings: Settings) -> Graph:
    """What the user has not placed goes to the first bank with ports to spare."""
    aliases, taken = Context(graph, settings).dependences.with_aliases, Counter[str]()

    def chosen(name: str) -> str | None:
        """Containers that may be one buffer, however indirectly, have one bank."""
        names, group = frozenset[str](), frozenset([name])
        while names != group:
            names, group = group, aliases(group)
        return next((bank for x, bank in FPGA.of(graph.device).banks if x in group), None)

    def placed(node: Node) -> Block:
        if not isinstance(node, Launch):
            return (node,)
        ports = [chosen(port.container) for x in node.kernel.elements for port in x.ports]
        taken.update(filter(None, ports))
        roomy = (x for x in _USUAL_BANKS if taken[x] + ports.count(None) <= MOST_PORTS)
        taken[usual := next(roomy, min(_USUAL_BANKS, key=taken.__getitem__))] += ports.count(None)
        banks = tuple(chosen(x.name) or usual for x in node.kernel.arrays)
        return (replace(node, kernel=replace(node.kernel, banks=banks)),)

    return replace(graph, body=splice(graph.body, placed))
