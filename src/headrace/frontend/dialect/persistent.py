"""Transients that keep their contents from one call to the next."""

from dataclasses import replace

from headrace.expr import Type
from headrace.frontend.dialect.scope import scope_of
from headrace.frontend.emitter import Emitter
from headrace.frontend.signals import Unsupported
from headrace.frontend.values import Array, Buffer, Shape
from headrace.ir import Graph, block_effects


def persistent(e: Emitter, shape: Shape, type: Type) -> Array:
    """One transient for each chain of calls that leads here, however often it is taken."""
    scope, shape = scope_of(e), tuple(map(e.oracle.in_arguments, shape))
    on_entry = {*scope.inputs.symbols, *scope.inputs.parameters}
    if any(extent.loads or not extent.symbols <= on_entry for extent in shape):
        raise Unsupported(
            "the shape of a persistent array must be known when the call starts",
            "Write it in terms of symbols, arguments and their shapes.",
        )
    key = scope.calls, shape, type
    if key not in e.persistent:
        # Variants find it by its name, so that must not depend on what else they declare.
        name = "_".join([e.hint, *(str(call.lineno) for call in scope.calls)])
        e.persistent[key] = replace(e.container(shape, type), name=e.names.fresh(name))
        scope.persistent_buffers[key] = Buffer(e.persistent[key])
    return Array(scope.persistent_buffers[key], e.persistent[key].whole)


def without_unused(graph: Graph) -> Graph:
    """Code that was thrown away may have declared some."""
    if not graph.persistent:
        return graph
    seen = block_effects(graph.body)
    return replace(graph, persistent=tuple(x for x in graph.persistent if seen.touches(x.name)))
