"""A call of an `library_node` function: one node, with a graph for each implementation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from headrace.expr import Expr, Symbol
from headrace.frontend.dialect.callbacks import exposing
from headrace.frontend.dialect.inputs import DialectInputs
from headrace.frontend.dialect.maps import in_order_where_needed
from headrace.frontend.dialect.nested import emit_nested
from headrace.frontend.emitter import Drafts, Emitter
from headrace.frontend.exports import emit_return
from headrace.frontend.functions import positional_names
from headrace.frontend.signals import PathEnds, Unsupported
from headrace.frontend.source import definition_of
from headrace.frontend.values import Array, Buffer, External, Mutable, Value, memory_order, rebuild
from headrace.ir import Block, Container, Graph, Region, block_effects, dense_strides


def call_library(
    e: Emitter,
    inputs: DialectInputs,
    callee: External,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    name, stand_ins = inputs.attribute(callee, "__name__"), _StandIns(e)
    labels = dict(enumerate(positional_names(definition_of(callee.object.__wrapped__))))
    inner_args = [stand_ins.of(x, labels.get(k, "arg")) for k, x in enumerate(args)]
    inner_keywords = {key: stand_ins.of(x, key) for key, x in keywords.items()}
    bodies = {}
    for key, function in inputs.attribute(callee, "_implementations"):
        if (body := _traced(e, stand_ins, function, inner_args, inner_keywords)) is not None:
            bodies[key] = body
        elif not bodies:  # The function itself raises for these arguments.
            return e.call(function, *args, **keywords)
    seen = block_effects(tuple(Region("", body) for body in bodies.values()))
    outer = [*inputs.buffers, *map(Buffer, e.persistent.values())]
    arrays = {
        x.container: Array(x, x.container.whole) for x in outer if seen.touches(x.container.name)
    }
    arrays |= {buffer.container: array for buffer, array in stand_ins.arrays.items()}
    if (seen.reads | seen.writes) - {x.name for x in arrays}:
        raise Unsupported(
            f"{name} uses an array that is not among its arguments",
            "Pass it directly, or in a tuple.",
        )
    sizes = (size for x in arrays for size in (*x.shape, *(x.given_strides or ())))
    symbols: list[Symbol] = sorted(seen.symbols.union(*(x.symbols for x in sizes)), key=repr)
    given: dict[str, Array | Expr] = {x.name: array for x, array in arrays.items()}
    given |= {x.name: x for x in symbols}
    graphs = {key: Graph(name, (*arrays, *symbols), (), body) for key, body in bodies.items()}
    return emit_nested(e, name, graphs, given, inputs.found)


class _StandIns:
    """The parameters of the graphs. Each has the shape and strides of its argument."""

    def __init__(self, e: Emitter) -> None:
        self.e = e
        self.arrays: dict[Buffer, Array] = {}

    def of(self, value: Value, name: str) -> Value:
        e, value = self.e, self.e.definite(value)
        if isinstance(value, tuple):
            return rebuild(type(value), [self.of(item, name) for item in value])
        if not isinstance(value, Array):
            return value
        for buffer, array in self.arrays.items():
            if (array.window, array.is_writable) == (value.window, value.is_writable):
                return Array(buffer, buffer.container.whole, value.is_writable)
        sharers = e.sharers(value.buffer)
        aliases = frozenset(x for x, array in self.arrays.items() if array.buffer in sharers)
        container = Container(e.names.fresh(name), value.type, value.shape, memory_order(value))
        if value.strides != dense_strides(value.shape, container.order):
            container = replace(container, given_strides=value.strides)
        container = replace(container, aliases=frozenset(x.container.name for x in aliases))
        # Its age tells whether the iterations of a map around the call share it.
        buffer = Buffer(container, min(x.born for x in sharers), aliases)
        buffer.is_joined = any(x.is_joined for x in sharers)
        buffer.is_local_scalar = value.buffer.is_local_scalar
        self.arrays[buffer] = value
        return Array(buffer, container.whole, value.is_writable)


def _traced(
    e: Emitter,
    stand_ins: _StandIns,
    function: Value,
    args: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Block | None:
    """The nodes for one implementation; None if it always raises for such arguments."""
    start = e.checkpoint()
    block: Drafts = []
    try:
        with e.inside(block):
            e.views += tuple(stand_ins.arrays)
            emit_return(e, e.call(function, *args, **keywords))
            for key, items in e.state.items():
                is_older = isinstance(key, Mutable) and key.born < start.time
                if is_older and items is not start.state.get(key):
                    raise Unsupported(
                        "a library function cannot change a list or a dictionary of its caller",
                        "Return the new items.",
                    )
            writable, others = (
                [x.container for x, y in stand_ins.arrays.items() if y.is_writable == side]
                for side in (True, False)
            )
            return exposing(in_order_where_needed(e.finish()), writable, others)
    except PathEnds:
        return None
    finally:
        e.state = start.state
