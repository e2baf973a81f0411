"""Remembers what the variables of an inner loop came to hold, for its outer loop's next pass.

A loop's body is interpreted until its variables settle, usually twice. Starting afresh each time,
a nest would take time exponential in its depth. A wrong guess only makes a variable more general.
"""

from collections.abc import Hashable, Iterable

from headrace.expr import Expr, Symbol, substitute
from headrace.frontend.emitter import Emitter, State
from headrace.frontend.joins import Variable
from headrace.frontend.layouts import category
from headrace.frontend.values import Array, Choice, Scalar, Value, is_number, options_of

_SHALLOW = 2  # Up to this depth, starting afresh costs little.


def guessed(e: Emitter, loop: str, start: State) -> list[State]:
    """The state that the last pass over this loop has left, if it started from no other types."""
    if e.loop_depth < _SHALLOW or _place(e, loop) not in e.guesses:
        return []
    (kinds, values), now = e.guesses[_place(e, loop)], _kinds(start)
    if not all(x <= now.get(name, set()) for name, x in kinds.items()):
        return []
    keys = {_name(key): key for key, x in start.items() if is_number(x)}
    return [{**start, **{keys[name]: _renewed(e, x) for name, x in values.items() if name in keys}}]


def remember(e: Emitter, loop: str, start: State, last: State, changed: Iterable[Hashable]) -> None:
    values = {_name(key): last[key] for key in changed if is_number(last.get(key))}
    e.guesses[_place(e, loop)] = _kinds(start), values


def _place(e: Emitter, loop: str) -> Hashable:
    return e.source.frames, e.loop_depth, loop


def _name(key: Hashable) -> Hashable:
    """Each pass makes new frames for the helpers that it calls."""
    return (getattr(key.scope, "locals", None), key.name) if isinstance(key, Variable) else key


def _kinds(state: State) -> dict[Hashable, set[Hashable]]:
    data = ((key, x) for key, x in state.items() if isinstance(key, Variable))
    return {
        _name(key): {category(y) for y in options_of(x) if is_number(y) or isinstance(y, Array)}
        for key, x in data
    }


def _renewed(e: Emitter, value: Value) -> Value:
    """The same form of value, in symbols that stand for nothing known."""

    def anew(x: Expr) -> Expr:
        new = {y: Symbol(f"%guess {y.name}", y.type) for y in x.symbols}
        for symbol in new.values():
            e.oracle.declare(symbol)
        return substitute(x, new)

    if isinstance(value, Choice):
        return Choice(anew(value.tag), tuple(_renewed(e, x) for x in value.options))
    return Scalar(anew(value.expr), value.kind) if isinstance(value, Scalar) else value
