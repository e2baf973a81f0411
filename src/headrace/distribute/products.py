"""Gives each rank some rows of a matrix product that BLAS computes."""

from dataclasses import replace

from headrace.analysis.footprints import fills_box, propagate
from headrace.distribute.boxes import box
from headrace.expr import FALSE, ONE, ZERO, Expr, Symbol, value_of
from headrace.ir import Call, Home, Node, Operation, Window
from headrace.transforms.core.base import Context, Refusal


def is_product(node: Node) -> bool:
    return isinstance(node, Call) and node.header == "blas.h"


def is_overwriting(node: Operation) -> bool:
    """Whether it is a product that does not add to its result."""
    return is_product(node) and node.inputs[4] is FALSE


def rows_of(window: Window, start: Expr, stop: Expr, axis: int = 0) -> Window:
    first = window.at(*(start if d == axis else ZERO for d in range(len(window.shape))))
    shape = tuple(stop - start if d == axis else n for d, n in enumerate(window.shape))
    return Window(first, window.steps, shape)


def own_rows(
    call: Call, rank: Symbol, count: int, context: Context
) -> tuple[Call, tuple[Window, Window]]:
    """This rank's call, and the boxes that all ranks and this one write."""
    rows, *sizes, left, left_down = call.inputs[:8]
    (result,), result_down = call.outputs, call.inputs[-2]
    assert isinstance(rows, Expr) and isinstance(left, Window)
    if value_of(rows) == 1 or not fills_box(result.memlet(True)):
        raise Refusal("its result is not a block of several rows")
    start, stop = Home(0, 0, rows, count).range(rank)
    parts = []
    for window, down in ((left, left_down), (result, result_down)):
        strides = window.strides(context.containers[window.container])
        axes = [d for d, n in enumerate(window.shape) if n is not ONE and strides[d] is down]
        if len(axes) != 1 or window.shape[axes[0]] is not rows:
            raise Refusal("its rows do not lie along one axis")
        parts.append(rows_of(window, start, stop, axes[0]))
    inputs = stop - start, *sizes, parts[0], *call.inputs[7:]
    container = context.containers[result.container]
    whole, own = (
        box(container, propagate(x.memlet(True), container).subset) for x in (result, parts[1])
    )
    return replace(call, inputs=inputs, outputs=(parts[1],)), (whole, own)
