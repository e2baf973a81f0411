"""`np.pad`, as one formula whose loop the optimizer splits into borders and interior."""

from collections.abc import Callable

import numpy as np

from headrace.expr import ZERO, Expr, any_of, equal, less, maximum, minimum, remainder, select
from headrace.frontend import lists, registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import convert, scalar_of
from headrace.frontend.numpy.arrays import as_array, as_axis, as_order, as_shape, is_sequence
from headrace.frontend.numpy.shapes import one_or_many
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, kind_of

# The element that a position outside `0:n` repeats: first if it is less than `n` away, then any.
Border = Callable[[Expr, Expr], Expr]


def _bounced(i: Expr, period: Expr, total: Expr) -> Expr:
    place = remainder(i, period)
    return minimum(place, total - place)


_NEAR: dict[str, tuple[Border, Border]] = {
    "edge": (lambda i, n: ZERO, lambda i, n: n - 1),
    "wrap": (lambda i, n: i + n, lambda i, n: i - n),
    "reflect": (lambda i, n: -i, lambda i, n: 2 * n - 2 - i),
    "symmetric": (lambda i, n: -i - 1, lambda i, n: 2 * n - 1 - i),
}
_FAR: dict[str, Border] = {
    "wrap": remainder,
    "reflect": lambda i, n: _bounced(i, maximum(2 * n - 2, 1), 2 * n - 2),
    "symmetric": lambda i, n: _bounced(i, 2 * n, 2 * n - 1),
}


def _pairs(e: Emitter, given: Value, ndim: int) -> list[list[Value]]:
    """`given` broadcast to one value for each end of each axis."""
    if kind_of(given) is dict:
        by_axis = {as_axis(e, axis, ndim): x for axis, x in lists.contents(e, given)}
        given = tuple(by_axis.get(d, 0) for d in range(ndim))
        return [_pairs(e, x, 1)[0] for x in given]
    rows = one_or_many(e, given)
    is_nested = any(is_sequence(x) or (isinstance(x, Array) and x.ndim) for x in rows)
    table = [one_or_many(e, row) for row in rows] if is_nested else [rows]
    if len(table) not in (1, ndim) or {len(row) for row in table} not in ({1}, {2}):
        raise Raises(ValueError(f"these values cannot be broadcast to the shape ({ndim}, 2)"))
    return [[row[0], row[-1]] for row in table * (ndim if len(table) == 1 else 1)]


def _source(e: Emitter, mode: str, widths: tuple[Expr, ...], n: Expr) -> Callable[[Expr], Expr]:
    """The position in an axis of length `n` for a position in the padded one."""
    message = "can't extend empty axis using modes other than 'constant' or 'empty'"
    if not e.oracle.holds(less(0, n)):
        e.check(any_of([less(0, n), equal(sum(widths, ZERO), 0)]), ValueError, message)
    before, after = (
        near if mode == "edge" or e.oracle.holds(less(width, n)) else _FAR[mode]
        for near, width in zip(_NEAR[mode], widths, strict=True)
    )

    def source(padded: Expr) -> Expr:
        i = padded - widths[0]
        return _by_part(i, widths, n, before(i, n), i, after(i, n))

    return source


def _by_part(
    i: Expr, widths: tuple[Expr, ...], n: Expr, before: Expr, inside: Expr, after: Expr
) -> Expr:
    rest = inside if widths[1] is ZERO else select(less(i, n), inside, after)
    return rest if widths[0] is ZERO else select(less(i, 0), before, rest)


@registry.primitive(np.pad)
def pad(
    e: Emitter,
    array: Value,
    pad_width: Value,
    mode: Value = "constant",
    *,
    constant_values: Value = None,
) -> Array:
    if mode not in ("constant", "empty", *_NEAR):
        raise Unsupported(
            "this mode of np.pad is not supported",
            "Use constant, edge, reflect, symmetric or wrap, or fill the borders yourself.",
        )
    if mode != "constant" and constant_values is not None:
        raise Raises(ValueError(f"unsupported keyword arguments for mode '{mode}'"))
    inner = as_array(e, array)
    widths = [as_shape(e, tuple(pair)) for pair in _pairs(e, pad_width, inner.ndim)]
    axes = list(zip(widths, inner.shape, strict=True))
    shape, order = [sum(ends, n) for ends, n in axes], as_order("A", inner)
    if mode in _NEAR:
        sources = [_source(e, mode, ends, n) for ends, n in axes]
        return e.tabulate(
            shape,
            lambda *at: inner.window.at(*(f(i) for f, i in zip(sources, at, strict=True))),
            order,
        )
    given = _pairs(e, 0 if constant_values is None else constant_values, inner.ndim)
    fills = [[_fill(e, x, inner) for x in pair] for pair in given]

    def element(*at: Expr) -> Expr:
        position = [i - ends[0] for i, ends in zip(at, widths, strict=True)]
        value: Expr = inner.window.at(*position)
        for i, (ends, n), (before, after) in zip(position, axes, fills, strict=True):
            value = _by_part(i, ends, n, before, value, after)  # Later axes take the corners.
        return value

    return e.tabulate(shape, element, order)


def _fill(e: Emitter, value: Value, array: Array) -> Expr:
    """`value` as NumPy assigns it once it has been through an array."""
    strong = e.load(e.read(as_array(e, scalar_of(e, e.definite(value)))))
    return convert(e, strong, array.type, checks_numpy=array.type.kind == "i")
