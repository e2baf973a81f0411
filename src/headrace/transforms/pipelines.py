"""The pipelines: `simplify` tidies a graph, and `optimize` makes it move less data."""

from collections.abc import Callable, Sequence

from headrace.ir import Graph
from headrace.transforms.base import Settings
from headrace.transforms.buffer_rotation import BufferRotation
from headrace.transforms.carried_values import CarriedValues
from headrace.transforms.check_hoisting import CheckHoisting
from headrace.transforms.column_order import ColumnOrder
from headrace.transforms.contraction import Contraction
from headrace.transforms.dead_code import remove_dead_code
from headrace.transforms.expand_library import ExpandLibrary
from headrace.transforms.fold import Fold
from headrace.transforms.forwarding import forward_values
from headrace.transforms.guard_sums import GuardSums
from headrace.transforms.guard_updates import GuardUpdates
from headrace.transforms.interchange import MapInterchange
from headrace.transforms.invariant_reads import InvariantReads
from headrace.transforms.let_inlining import inline_lets
from headrace.transforms.loop_into_map import MoveLoopIntoMap
from headrace.transforms.loop_to_map import LoopToMapWithOrderedSums
from headrace.transforms.map_fusion import MapFusion
from headrace.transforms.map_into_loop import MapIntoLoop
from headrace.transforms.operand_packing import OperandPacking
from headrace.transforms.pivot_split import PivotSplit
from headrace.transforms.privatization import Privatization
from headrace.transforms.producer_inlining import ProducerInlining
from headrace.transforms.product_algebra import regroup_products
from headrace.transforms.product_folding import ProductFolding
from headrace.transforms.product_recognition import ProductRecognition
from headrace.transforms.range_split import RangeSplit
from headrace.transforms.running_extreme import RunningExtreme
from headrace.transforms.settled_tags import SettledTags
from headrace.transforms.state_fusion import StateFusion
from headrace.transforms.unroll import LoopUnroll

Pass = Callable[[Graph, Settings], Graph]

TIDY: list[Pass] = [Fold(), forward_values, remove_dead_code, inline_lets]
FUSE: list[Pass] = [MapFusion(), Contraction()]

SIMPLIFY: list[Pass] = [StateFusion(), remove_dead_code, *TIDY]
AS_WRITTEN: list[Pass] = [*SIMPLIFY, ExpandLibrary(), *TIDY]  # It keeps the user's schedule.
OPTIMIZE: list[Pass] = [
    *SIMPLIFY,
    BufferRotation(),
    ProductFolding(),
    remove_dead_code,
    regroup_products,
    ExpandLibrary(),
    ProducerInlining(),
    *TIDY,
    CheckHoisting(),
    Privatization(),
    RunningExtreme(),
    inline_lets,
    PivotSplit(),
    LoopToMapWithOrderedSums(),
    GuardUpdates(),
    ProductRecognition(),
    MapInterchange(),
    LoopUnroll(),
    RangeSplit(),
    *FUSE,
    *TIDY,
    MoveLoopIntoMap(),
    *FUSE,
    *TIDY,
    MapIntoLoop(),
    GuardSums(),
    ColumnOrder(),
    OperandPacking(),
    InvariantReads(),
    SettledTags(),
    CarriedValues(),
]


def run(passes: Sequence[Pass], graph: Graph, settings: Settings) -> Graph:
    settled: dict[Pass, Graph] = {}  # For each pass, the last graph that it left as it was.
    for step in passes:
        if settled.get(step) is not graph:
            new = step(graph, settings)
            if new.body == graph.body:
                settled[step] = graph
            else:
                graph = new
    return graph
