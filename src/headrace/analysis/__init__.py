"""Questions about a graph: ranges, footprints, dependences and cost."""

from headrace.analysis.dependence import Dependence, Dependences
from headrace.analysis.facts import Facts
from headrace.analysis.footprints import Footprint, propagate
from headrace.analysis.workload import block_work, operation_cost, work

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
