"""Makes a map around a stencil one more dimension of that stencil.

    map k in 1:n - 1:
      v[k, :] = Stencil(u[k - 1, :], u[k + 1, :])     ->     v[1:n - 1, :] = Stencil(u[0:n, :])

Slices that are a constant number of iterations apart become one input, read at several offsets.
"""

from dataclasses import replace

from headrace.expr import (
    ZERO,
    Expr,
    Load,
    Symbol,
    index,
    is_op,
    linear_in,
    maximum,
    subexpressions,
    substitute,
    value_of,
    with_operands,
)
from headrace.ir import Let, Map, State, Window, replace_symbols, walk
from headrace.library.stencil import Stencil, StencilDraft
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class StencilAbsorbMap(Transformation):
    candidates = Map

    def apply(self, cursor: Cursor[Map]) -> None:
        loop = cursor.node
        if not any(isinstance(node, Stencil) for node in walk(loop.body)):
            return
        node, draft = _only_stencil(loop), StencilDraft()
        extent = cursor.context.facts.simplify(maximum(loop.extent, 0))
        output = _stacked(node.output, loop, extent)
        if all(move is ZERO for move in output.steps[0]):
            raise Refusal(f"every {loop.symbol} writes the same part of {output.container}")
        slices = {window: _stacked(window, loop, extent) for window in node.windows}
        values: dict[Symbol, Expr] = {}
        for read in node.reads:
            window, lead = _merged(slices[read.window], list(slices.values()))
            wider = read._replace(window=window, offset=(0, *read.offset))
            moved = draft.moved(wider, (lead, *[0] * len(read.offset)))
            values |= {read.value: moved[wider.value], read.is_inside: moved[wider.is_inside]}

        def per_point(x: Expr) -> Expr:
            """A scalar, in which each element has become an input that lacks the old axes."""
            if isinstance(x, Load):
                steps = ((ZERO,) * len(x.operands),) * len(node.output.shape)
                column = _stacked(Window(x, steps, node.output.shape), loop, extent)
                return draft.read(column, "nearest", [0] * len(output.shape)).value
            if x is loop.symbol:
                raise Refusal(f"the stencil's formula uses {x} itself; read it from an array")
            if isinstance(x, Symbol):
                return draft.scalar(x)
            return with_operands(x, tuple(map(per_point, x.operands)))

        values |= {symbol: per_point(value) for symbol, value in node.scalars.items()}
        cursor.replace([draft.finish(substitute(node.formula, values), output, node.source)])


def _only_stencil(loop: Map) -> Stencil:
    """The body's stencil, with the values of the names before it written out."""
    body = tuple(node for node in loop.body if not isinstance(node, State))
    while isinstance(name := body[0], Let):
        body = replace_symbols(body[1:], {name.symbol: name.value})
        if name.value.may_overflow:
            raise Refusal(f"computing {name.symbol} may raise OverflowError")
    if len(body) != 1 or not isinstance(node := body[0], Stencil):
        raise Refusal("its body is more than one stencil that writes its result with `out`")
    for x in subexpressions(*node.scalars.values()):
        if x.may_overflow or (is_op(x, "select") and x.loads):
            raise Refusal(f"{x} cannot be computed at each point in place of once")
    return node


def _stacked(window: Window, loop: Map, extent: Expr) -> Window:
    """The windows of all iterations, along a new first axis."""
    lines = [line for i in window.first.operands if (line := linear_in(i, loop.symbol))]
    layout = (*window.shape, *(move for step in window.steps for move in step))
    if len(lines) < len(window.first.operands) or any(
        x.loads or loop.symbol in x.symbols for x in layout
    ):
        raise Refusal(
            f"the slices of {window.container} are not alike and evenly spaced in {loop.symbol}"
        )
    first = (slope * loop.start + rest for slope, rest in lines)
    steps = tuple(slope for slope, _ in lines), *window.steps
    return Window(Load(window.container, first, window.type), steps, (extent, *window.shape))


def _merged(window: Window, others: list[Window]) -> tuple[Window, int]:
    """A window that covers this one and its shifts among `others`, and where in it this starts."""
    shifts = {lead: other for other in others if (lead := _lead(other, window)) is not None}
    low, high = min(shifts), max(shifts)
    return replace(shifts[low], shape=(window.shape[0] + high - low, *window.shape[1:])), -low


def _lead(window: Window, base: Window) -> int | None:
    """By how many places along the first axis `window` is ahead of `base`."""
    if window.container != base.container:
        return None
    moves = zip(window.first.operands, base.first.operands, base.steps[0], strict=True)
    leads = ((value_of(x - y) or 0) // step for x, y, move in moves if (step := value_of(move)))
    lead = next(leads, 0)
    first = base.at(index(lead), *[ZERO] * (len(base.shape) - 1))
    return lead if replace(base, first=first) == window else None
