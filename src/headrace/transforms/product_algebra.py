"""The rewrites that save whole matrix products. All of them round differently."""

from headrace.ir import Graph, walk
from headrace.transforms.base import Settings
from headrace.transforms.chain_ordering import ChainOrdering
from headrace.transforms.dead_code import remove_dead_code
from headrace.transforms.product_diagonal import ProductDiagonal
from headrace.transforms.product_sharing import is_large_product, share_products


def regroup_products(graph: Graph, settings: Settings) -> Graph:
    thresholds = settings.machine.thresholds
    if settings.strict or not any(is_large_product(x, thresholds) for x in walk(graph.body)):
        return graph
    for step in (ProductDiagonal(), share_products, remove_dead_code, ChainOrdering()):
        graph = step(graph, settings)
    return graph
