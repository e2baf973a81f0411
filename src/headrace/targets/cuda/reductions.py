"""Resolves conflicts between threads: in registers, then by shuffles, and last by atomics."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from headrace.analysis.conflicts import conflicted, fixed_targets
from headrace.expr import Const, Expr, Load, Op, Type, cast, neutral
from headrace.ir import (
    Alloc,
    AtomicUpdate,
    Block,
    Branch,
    Container,
    For,
    Map,
    Node,
    Storage,
    Tasklet,
    splice,
)
from headrace.targets.cuda.nodes import IS_FIRST_IN_BLOCK, BlockTotal, TeamTotal
from headrace.transforms.core.base import Context
from headrace.transforms.primitives import accumulators


def conflicts(loops: Sequence[For], context: Context) -> list[str]:
    """The containers in which the iterations of a nest meet."""
    found: list[str] = []
    for loop in loops:
        assert isinstance(loop, Map)
        found += conflicted(loop, context.dependences)
        context.facts.enter(loop)
    return list(dict.fromkeys(found))


@dataclass
class Accumulators:
    """Each thread's own totals for the elements that all iterations of a map update."""

    totals: dict[Load, tuple[Container, Op]]
    loop: Node

    @staticmethod
    def of(loop: Node, names: Iterable[str], context: Context) -> "Accumulators":
        assert isinstance(loop, Map)
        totals = {}
        for name in names:
            for target, op in (fixed_targets(loop, name) or {}).items():
                own = context.allocate(name, accumulators.widened(op, target.type))
                totals[target] = own, op
        return Accumulators(totals, loop)

    @property
    def names(self) -> set[str]:
        return {own.name for own, _ in self.totals.values()}

    def opening(self) -> Block:
        return tuple(
            node
            for own, op in self.totals.values()
            for node in (
                Alloc(replace(own, storage=Storage.REGISTER)),
                Tasklet(own.at(), neutral(op, own.type)),
            )
        )

    def retargeted(self, block: Block) -> Block:
        own = {target: total.at() for target, (total, _) in self.totals.items()}
        return accumulators.retargeted(block, own.get)

    def updates(self, kind: type[Tasklet]) -> Block:
        """They add each total to its element."""
        return tuple(
            kind(target, cast(own.at(), target.type), op, source=self.loop.source)
            for target, (own, op) in self.totals.items()
        )

    def over_team(self) -> Block:
        return tuple(TeamTotal(own.at(), own.at(), op) for own, op in self.totals.values())

    def written_by_block(self) -> Block:
        totals = (BlockTotal(own.at(), own.at(), op) for own, op in self.totals.values())
        return (
            (*totals, Branch(IS_FIRST_IN_BLOCK, self.updates(AtomicUpdate))) if self.totals else ()
        )


def with_atomics(block: Block, names: Collection[str]) -> Block:
    def atomic(node: Node) -> Block:
        if isinstance(node, Tasklet) and node.wcr and node.target.container in names:
            return (AtomicUpdate(node.target, node.value, node.wcr, source=node.source),)
        return (node,)

    return splice(block, atomic) if names else block


def signed_neutral(op: Op, type: Type) -> Expr:
    """Only a negative zero leaves the sign of another as it is."""
    if op.name == "add" and type.is_inexact:
        return Const(complex(-0.0, -0.0) if type.kind == "c" else -0.0, type)
    return neutral(op, type)
