"""Where ranks would update the same elements, each updates a transient, and all then combine them.

map i: s[] <add>= a[i]    ->    own[] = 0;  map i in this rank's part: own[] <add>= a[i]
                                sum own over the ranks;  s[] <add>= own[]
"""

from dataclasses import dataclass
from functools import partial

from headrace.analysis.footprints import hull
from headrace.distribute.boxes import accesses
from headrace.distribute.nodes import GatherOverRanks, SumOverRanks
from headrace.expr import ZERO, Expr, Load, Op, Symbol, index, maximum, neutral
from headrace.ir import Alloc, Block, Loop, Node, Tasklet, elementwise, nest, replace_elements
from headrace.runtime.ranks.native import SUMMED
from headrace.transforms.core.base import Context


@dataclass
class Partial:
    """MPI adds arrays. Other partial results go to all ranks, which combine them in one order."""

    node: Node
    name: str
    rank: Symbol
    context: Context

    def __post_init__(self) -> None:
        context, self.target = self.context, self.context.containers[self.name]
        updates = [x for x in accesses(self.node) if x.container == self.name]
        subset, wcr = hull(updates, self.target, context.facts), updates[0].wcr
        assert isinstance(wcr, Op) and context.settings.ranks
        self.op, self.count = wcr, context.settings.ranks.count
        self.origin = [start for start, _ in subset]
        self.shape = [context.facts.simplify(maximum(stop - start, 0)) for start, stop in subset]
        self.is_sum = bool(subset) and wcr.name == "add" and self.target.type.dtype.char in SUMMED
        shape = *[index(self.count)] * (not self.is_sum), *self.shape
        self.own = context.allocate(self.name, self.target.type, shape)

    def _at(self, rank: Expr, *indices: Expr) -> Load:
        return self.own.at(*[rank] * (not self.is_sum), *indices)

    def opening(self) -> Block:
        start, own, source = (
            neutral(self.op, self.own.type),
            partial(self._at, self.rank),
            self.node.source,
        )
        filling = elementwise(self.context.names, self.shape, own, lambda *_: start, source)
        return Alloc(self.own, source=source), *filling

    def retargeted(self, block: Block) -> Block:
        def element(x: Load) -> Load:
            return self._at(self.rank, *map(Expr.__sub__, x.operands, self.origin))

        return replace_elements(block, self.name, element)

    def closing(self) -> tuple[Node, Node]:
        """The communication, and what each rank then does to the target."""
        names, source = self.context.names, self.node.source
        at, rank = names.indices(len(self.shape)), names.symbol("rank")
        element = self.target.at(*map(Expr.__add__, at, self.origin))
        update = Tasklet(element, self._at(rank, *at), self.op, source=source)
        (whole,) = nest(at, self.shape, [update], source)
        if self.is_sum:
            return SumOverRanks((), (self.own.whole,), source=source), whole
        gather = GatherOverRanks((), (self.own.whole,), source=source)
        return gather, Loop(rank, ZERO, index(self.count), (whole,), source=source)
