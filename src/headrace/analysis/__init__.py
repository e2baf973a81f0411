"""Questions about a graph: ranges, footprints, dependences and cost."""

from headrace.analysis.cost import block_work, operation_cost, work
from headrace.analysis.dependence import Dependence, Dependences
from headrace.analysis.facts import Facts
from headrace.analysis.footprints import Footprint, propagate

__all__ = [
    "Dependence",
    "Dependences",
    "Facts",
    "Footprint",
    "block_work",
    "operation_cost",
    "propagate",
    "work",
]
