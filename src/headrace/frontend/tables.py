"""The items of a `Table`: a nested list or tuple from outside that arrives as one array."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from headrace.expr import INDEX, Expr, cast, index, narrow, where
from headrace.frontend.emitter import Emitter
from headrace.frontend.values import Choice, Mutable, Scalar, Shape, Table, Value, scalar_type
from headrace.runtime.probes import MAX_RANK


def item(e: Emitter, table: Table, k: Expr) -> Value:
    rest = table.numbers.shape[1:]
    part = replace(_viewed(table, rest, lambda *at: (k, *at)), levels=table.levels[1:])
    return settled(e, part)


def sliced(table: Table, start: Expr, step: Expr, count: Expr) -> Table:
    shape = count, *table.numbers.shape[1:]
    return _viewed(table, shape, lambda k, *at: (start + step * k, *at))


def settled(e: Emitter, table: Table) -> Value:
    """A number, a tuple that is short enough to be a shape or an index, or else the table."""
    if not table.levels:
        return _number(e, table)
    length = table.numbers.shape[0]
    if isinstance(table.kind, tuple) and len(table.levels) == 1:
        row = tuple(item(e, replace(table, kind=x), index(k)) for k, x in enumerate(table.kind))
        frozen = Mutable(list, e.oracle.tick(), row, "it belongs to the caller")
        return row if table.levels[0] is tuple else frozen
    if table.levels[0] is tuple and (e.oracle.value_in_example(length) or MAX_RANK + 1) <= MAX_RANK:
        count = e.constant(length, "the length of a tuple")
        return tuple(item(e, table, index(k)) for k in range(count))
    return table


def _viewed(table: Table, shape: Shape, source: Callable[..., Sequence[Expr]]) -> Table:
    marks = table.are_integers and table.are_integers.viewed(shape, source)
    return replace(table, numbers=table.numbers.viewed(shape, source), are_integers=marks)


def _number(e: Emitter, table: Table) -> Value:
    held = e.let(table.numbers.window.at(), "item")
    own = Scalar(narrow(held, scalar_type(table.kind)), table.kind)
    if table.are_integers is None:
        return own
    is_integer = e.let(table.are_integers.window.at(), "is_integer")
    return Choice(where(is_integer, 1, 0), (own, Scalar(cast(held, INDEX), int)))
