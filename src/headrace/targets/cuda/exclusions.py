"""Spares arguments the copies that the user has excluded."""

from dataclasses import replace

from headrace.ir import GPU, Graph, block_effects
from headrace.targets.cuda.nodes import Exclude
from headrace.transforms.core.base import Settings


def exclude_copies(graph: Graph, _: Settings) -> Graph:
    """One that is only read may overlap another argument unannounced, and so is left alone."""
    if not isinstance(offload := graph.device, GPU):
        return graph
    written, exclusions = block_effects(graph.body).writes, []
    for names, is_inward in ((offload.exclude_copyin, True), (offload.exclude_copyout, False)):
        arrays = (x.whole for x in graph.arguments if x.name in written.intersection(names))
        exclusions.append(Exclude((), tuple(arrays), is_inward))
    return replace(graph, body=(*exclusions, *graph.body))
