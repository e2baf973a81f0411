"""Which assignments are associative updates, and whether their order may change."""

from dataclasses import replace

from headrace.expr import FLOAT16, OPS, Expr, Op, regrouped, split_update, value_of
from headrace.ir import For, Let, Tasklet, effects, walk


def as_update(node: Tasklet) -> Tasklet | None:
    """The tasklet as a write with conflict resolution, if it is one associative operation."""
    if node.wcr:
        return replace(node, wcr=OPS[node.wcr.name]) if isinstance(node.wcr, Op) else None
    found = split_update(node.value, node.target) if node.target in node.value.loads else None
    return found and replace(node, wcr=found[0], value=regrouped(*found))


def varies(x: Expr, loop: For) -> bool:
    """Whether it may differ from one iteration to the next."""
    moving, fixed = {loop.symbol}, effects(loop).reads - effects(loop).writes

    def moves(y: Expr) -> bool:
        return not (moving.isdisjoint(y.symbols) and all(z.container in fixed for z in y.loads))

    for node in walk(loop.body):
        if isinstance(node, Let) and moves(node.value):
            moving.add(node.symbol)
    return moves(x)


def order_matters(
    update: Tasklet, loop: For | None, strict: bool, keeps_clocks: bool = True
) -> str | None:
    """Why an update that the program has ordered must stay so, if it must."""
    type, term, op = update.target.type, update.value, update.wcr and update.wcr.name

    def moves(x: Expr) -> bool:
        return varies(x, loop) if loop else bool(x.loads)

    if type is FLOAT16:
        return "half precision rounds too much to be reordered"
    if type.is_inexact and op == "multiply":
        return "a product could overflow in another order"
    if type.is_inexact and op == "add":
        if strict:
            return "strict=True keeps the order of a sum"
        is_count = value_of(term) in (1, -1) and any(map(moves, update.target.operands))
        if keeps_clocks and not (is_count or moves(term)):
            return "a sum of equal steps is a clock, whose exact value may be compared"
    return None
