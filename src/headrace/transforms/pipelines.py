"""The pipelines: `simplify` tidies a graph, and `optimize` makes it move less data."""

from collections.abc import Callable, Sequence

from headrace.ir import Graph
from headrace.transforms.checks.check_hoisting import CheckHoisting
from headrace.transforms.checks.guard_updates import GuardUpdates
from headrace.transforms.cleanup.dead_code import remove_dead_code
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.cleanup.fold import Fold
from headrace.transforms.cleanup.forwarding import forward_values
from headrace.transforms.cleanup.let_inlining import inline_lets
from headrace.transforms.cleanup.state_fusion import StateFusion
from headrace.transforms.core.base import Settings
from headrace.transforms.loops.interchange import MapInterchange
from headrace.transforms.loops.loop_into_map import MoveLoopIntoMap
from headrace.transforms.loops.loop_to_map import LoopToMapWithOrderedSums
from headrace.transforms.loops.map_fusion import MapFusion
from headrace.transforms.loops.map_into_loop import MapIntoLoop
from headrace.transforms.loops.pivot_split import PivotSplit
from headrace.transforms.loops.range_split import RangeSplit
from headrace.transforms.loops.settled_tags import SettledTags
from headrace.transforms.loops.unroll import LoopUnroll
from headrace.transforms.products.algebra import regroup_products
from headrace.transforms.products.folding import ProductFolding
from headrace.transforms.products.recognition import ProductRecognition
from headrace.transforms.reductions.guard_sums import GuardSums
from headrace.transforms.reductions.running_extreme import RunningExtreme
from headrace.transforms.storage.buffer_rotation import BufferRotation
from headrace.transforms.storage.carried_values import CarriedValues
from headrace.transforms.storage.column_order import ColumnOrder
from headrace.transforms.storage.contraction import Contraction
from headrace.transforms.storage.invariant_reads import InvariantReads
from headrace.transforms.storage.operand_packing import OperandPacking
from headrace.transforms.storage.privatization import Privatization
from headrace.transforms.storage.producer_inlining import ProducerInlining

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
