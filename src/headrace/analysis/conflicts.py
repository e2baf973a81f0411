"""Where the iterations of a map meet, and whether they can be the lanes of a vector."""

from collections.abc import Callable

from headrace.analysis.dependence import Dependences
from headrace.expr import Expr, Load, Op, OrderedSum, linear_in, value_of
from headrace.ir import (
    For,
    Map,
    Memlet,
    Tasklet,
    Trait,
    block_memlets,
    effects,
    holds,
    holds_only,
    memlets,
    walk,
)


def conflicted(loop: Map, dependences: Dependences) -> list[str]:
    """The containers in which different iterations meet."""
    if not effects(loop).resolves_conflicts:
        return []
    resolved = [memlet for memlet in block_memlets(loop.body) if memlet.wcr]
    carried = (d for d in dependences.between(resolved, resolved, loop) if d.distance != (0, 0))
    return list(dict.fromkeys(dependence.first.container for dependence in carried))


def orders_a_sum(loop: For, nest: For) -> bool:
    """Whether `loop`, which is `nest` or in it, decides the order of terms in an `OrderedSum`."""

    def tells_apart(index: Expr | None, memlet: Memlet) -> bool:
        line = None if index is None else linear_in(index, loop.symbol)
        moving = (axis.symbol for axis in memlet.axes)
        return bool(line and value_of(line[0]) and line[1].symbols.isdisjoint(moving))

    return effects(nest).resolves_conflicts and any(
        isinstance(x.wcr, OrderedSum) and not any(tells_apart(i, x) for i in x.indices or ())
        for x in memlets(nest)
    )


def updates(loop: For, container: str) -> list[Tasklet]:
    tasklets = (node for node in walk(loop.body) if isinstance(node, Tasklet))
    return [node for node in tasklets if node.target.container == container]


def fixed_targets(
    loop: Map, container: str, is_inside: Callable[[Load], bool] | None = None
) -> dict[Load, Op] | None:
    """The elements that the map updates, if they are fixed and safe to touch after it."""
    outside = effects(loop).symbols
    accesses = [memlet for memlet in memlets(loop) if memlet.container == container]
    targets = {x.target: x.wcr for x in updates(loop, container) if isinstance(x.wcr, Op)}
    if any(not isinstance(memlet.wcr, Op) for memlet in accesses) or len(set(targets.values())) > 1:
        return None
    if any(len(x.loads) > 1 or not x.symbols <= outside for x in targets):
        return None
    if effects(loop).errors and any(x.operands for x in targets):
        return None
    is_conditional = any(memlet.is_dynamic for memlet in accesses)
    are_safe = (not x.operands or (is_inside and is_inside(x)) for x in targets)
    return None if is_conditional and not all(are_safe) else targets


def is_straight(loop: For) -> bool:
    return holds_only(loop, Trait.BRANCH)


def obstacle_to_vectors(loop: Map, dependences: Dependences) -> str | None:
    if not is_straight(loop):
        return "its body holds a loop, a check or an array"
    resolutions = (x.wcr for x in walk(loop.body) if isinstance(x, Tasklet) and x.wcr)
    if holds(loop, Trait.OVERFLOW) or any("checked" in x.name for x in resolutions):
        return "its Python integers could overflow"
    for name in conflicted(loop, dependences):
        if not fixed_targets(loop, name):
            return f"several lanes could update one element of {name}"
    return None
