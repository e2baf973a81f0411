"""Explicit communication among MPI ranks: each call is one library node."""

import numpy as np

from headrace.dialect import messages
from headrace.expr import INDEX, ONE, OPS, ZERO, Expr, Op
from headrace.frontend import registry
from headrace.frontend.dialect.scope import scope_of
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import as_index, constant_index
from headrace.frontend.numpy.arrays import as_array, as_extents, copy
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Value, describe, is_number, number
from headrace.library import messages as nodes

_MOST_RANKS = 2**31 - 1


def _asked(e: Emitter, kind: type[nodes.OwnRank | nodes.RankCount], name: str, low: Expr) -> Value:
    answer = e.allocate((), INDEX).window
    e.emit(kind((), (answer,)))
    return number(e.bounded(answer.at(), low, ZERO + _MOST_RANKS, name))


@registry.primitive(messages.rank)
def rank(e: Emitter) -> Value:
    return _asked(e, nodes.OwnRank, "rank", ZERO)


@registry.primitive(messages.size)
def size(e: Emitter) -> Value:
    return _asked(e, nodes.RankCount, "ranks", ONE)


def _emit(e: Emitter, node: nodes.Communication, *written: Array) -> None:
    if scope_of(e).map_started is not None:
        raise Unsupported(
            "the iterations of a map have no order, so they cannot communicate",
            "Use a loop over range(...), or move the call out of the map.",
        )
    for array in written:
        e.will_write(array)
    e.emit(node)


def _target(name: str, value: Value, origin: Array | None = None) -> Array:
    if not isinstance(value, Array):
        raise Raises(TypeError(f"{name} fills an array in place, but got {describe(value)}"))
    if origin is not None and origin.dtype != value.dtype:
        raise Raises(
            TypeError(f"{name} needs arrays of one dtype, not {origin.dtype} and {value.dtype}")
        )
    return value


@registry.primitive(messages.send)
def send(e: Emitter, array: Value, to: Value, tag: Value = 0) -> None:
    _emit(e, nodes.Send((as_array(e, array).window, as_index(e, to), as_index(e, tag)), ()))


@registry.primitive(messages.receive)
def receive(e: Emitter, array: Value, source: Value, tag: Value = 0) -> None:
    target = _target("receive", array)
    _emit(e, nodes.Receive((as_index(e, source), as_index(e, tag)), (target.window,)), target)


@registry.primitive(messages.broadcast)
def broadcast(e: Emitter, array: Value, root: Value = 0) -> None:
    target = _target("broadcast", array)
    _emit(e, nodes.Broadcast((as_index(e, root),), (target.window,)), target)


def _reduction(op: Value, array: Array) -> Op:
    name = next((x for x in nodes.REDUCTIONS if op is getattr(np, x)), None)
    if name is None:
        raise Unsupported(
            "ranks cannot reduce by this operation",
            f"Use one of {', '.join(f'np.{x}' for x in nodes.REDUCTIONS)}.",
        )
    if f"{array.dtype.char}{array.dtype.char}->{array.dtype.char}" not in op.types:
        raise Raises(TypeError(f"np.{name} does not combine two {array.dtype} into a third"))
    return OPS[name]


@registry.primitive(messages.reduce)
def reduce(e: Emitter, array: Value, op: Value, root: Value = 0) -> None:
    target = _target("reduce", array)
    node = nodes.ReduceToRoot((as_index(e, root),), (target.window,), _reduction(op, target))
    _emit(e, node, target)


@registry.primitive(messages.allreduce)
def allreduce(e: Emitter, array: Value, op: Value) -> Value:
    target = copy(e, as_array(e, array)) if is_number(array) else _target("allreduce", array)
    _emit(e, nodes.AllReduce((), (target.window,), _reduction(op, target)), target)
    return e.load(target.window.at()) if is_number(array) else target


@registry.primitive(messages.scatter)
def scatter(e: Emitter, whole: Value, part: Value, root: Value = 0) -> None:
    target = _target("scatter", part, origin := as_array(e, whole))
    _emit(e, nodes.Scatter((origin.window, as_index(e, root)), (target.window,)), target)


@registry.primitive(messages.gather)
def gather(e: Emitter, part: Value, whole: Value, root: Value = 0) -> None:
    target = _target("gather", whole, origin := as_array(e, part))
    _emit(e, nodes.Gather((origin.window, as_index(e, root)), (target.window,)), target)


@registry.primitive(messages.all_to_all)
def all_to_all(e: Emitter, outgoing: Value, incoming: Value) -> None:
    target = _target("all_to_all", incoming, origin := as_array(e, outgoing))
    _emit(e, nodes.AllToAll((origin.window,), (target.window,)), target)


def _cuts(e: Emitter, layout: Value, ndim: int) -> nodes.Cuts:
    def cut(axis: Value) -> tuple[int, int]:
        is_cyclic = isinstance(axis, tuple) and len(axis) == 2
        given = [constant_index(e, x, "a layout") for x in (axis if is_cyclic else (axis,))]
        if min(given) < 1 or given[0] > _MOST_RANKS:
            raise Raises(ValueError(f"a layout cannot cut an axis by {given}"))
        return given[0], given[1] if is_cyclic else 0

    if not isinstance(layout, tuple) or len(layout) != ndim:
        raise Raises(ValueError(f"a layout must be a tuple with one item for each of {ndim} axes"))
    return tuple(map(cut, layout))


@registry.primitive(messages.redistribute)
def redistribute(
    e: Emitter, part: Value, new_part: Value, shape: Value, source: Value, target: Value
) -> None:
    result = _target("redistribute", new_part, origin := as_array(e, part))
    extents = as_extents(e, shape)
    if not 0 < len(extents) == origin.ndim == result.ndim:
        raise Raises(
            ValueError(
                "redistribute needs a shape and two arrays with one number of axes, at least 1, "
                f"but they have {len(extents)}, {origin.ndim} and {result.ndim}"
            )
        )
    cuts = _cuts(e, source, origin.ndim), _cuts(e, target, origin.ndim)
    _emit(e, nodes.Redistribute((origin.window, *extents), (result.window,), *cuts), result)
