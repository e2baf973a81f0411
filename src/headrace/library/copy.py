"""A copy from one window to another."""

from collections.abc import Mapping
from dataclasses import dataclass

from headrace.analysis.strides import stride_cost
from headrace.ir import Block, Container, Library, Names, Tasklet, Window, memlets, nest
from headrace.library.expansions import Surroundings, expansion


@dataclass(frozen=True, eq=False)
class Copy(Library):
    """`outputs[0] = inputs[0]`. They have one shape and type, and do not overlap."""

    FILLS_OUTPUTS = True


def as_maps(node: Copy, names: Names, containers: Mapping[str, Container]) -> Block:
    """A nest of maps with the shortest stride innermost."""
    (origin,), (target,) = node.inputs, node.outputs
    assert isinstance(origin, Window)
    symbols = names.indices(len(target.shape))
    move = Tasklet(target.at(*symbols), origin.at(*symbols), source=node.source)
    costs = [stride_cost(memlets(move), symbol, containers) for symbol in symbols]
    order = sorted(range(len(symbols)), key=lambda axis: -costs[axis])
    return nest(symbols, target.shape, [move], node.source, order)


@expansion(Copy, "portable")
def portable(node: Copy, at: Surroundings) -> Block:
    return as_maps(node, at.names, at.containers)
