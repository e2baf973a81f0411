"""Has the ranks compare the arrays that each holds whole, since its part stands in for theirs."""

from collections.abc import Mapping, Sequence

from headrace.analysis import Facts
from headrace.analysis.footprints import hull
from headrace.distribute.boxes import box
from headrace.distribute.nodes import Agree, Compared, RequireAlike
from headrace.distribute.uses import Kind, Tracer, Use, flattened
from headrace.expr import ZERO
from headrace.ir import Block, Callback, Container, Graph, Node, Window, block_memlets, stem
from headrace.runtime.probes import qualified_name
from headrace.runtime.templates import ignore
from headrace.transforms.core.base import Context

# They bound the time to compile. Beyond them, the whole of an array counts as read.
_MOST_MEMLETS, _MOST_USES = 8, 100
_FOR_ARGUMENTS = (
    "A plain array must hold the same values on all ranks: seed or broadcast them, and replace "
    "np.empty by np.zeros. For data of each rank's own, use mpi.from_local, "
    "mpi.messages.per_rank or comm=MPI.COMM_SELF."
)
_FOR_CALLBACKS = "A callback must give all ranks the same values: seed or broadcast them."
_OF_A_USER = qualified_name(ignore)  # What the template of such a callback calls.


def of_arguments(graph: Graph, shared: Mapping[Node, Sequence[Window]], context: Context) -> Block:
    """The check that opens the graph. `shared` is as for `Tracer`."""
    assert context.settings.ranks
    found, homes = dict[Window, Compared](), context.settings.ranks.homes
    memlets, facts = dict.fromkeys(block_memlets(graph.body)), Facts.on_entry(graph)
    for array in (x for x in graph.parameters if isinstance(x, Container)):
        tracer, whole = Tracer(graph, array, shared), (Use(Kind.READ, array.whole),)
        # A field that has homes is divided in all usual calls, and then is not compared.
        uses = whole if array.name in homes else tracer.block(graph.body)
        kinds = [x.kind for x in flattened(uses)]
        if set(kinds) <= {Kind.SET}:
            continue
        window, own = array.whole, [x for x in memlets if x.container == array.name]
        if uses != whole and Kind.SHARED not in kinds and len(own) <= _MOST_MEMLETS:
            subset = hull(own, array, facts)
            if all(tracer.known(end) is end for pair in subset for end in pair):
                window = box(array, subset)
        uses = uses if len(kinds) <= _MOST_USES else whole
        in_order = window.transposed(array.order or range(len(array.shape)))
        found[in_order] = Compared(stem(array.name), uses, tracer.views)
    return (RequireAlike(tuple(found), (), tuple(found.values()), _FOR_ARGUMENTS),) if found else ()


def after(node: Node, context: Context) -> Block:
    """A user's callback may raise on one rank, or give each other values. Our own do neither."""
    if not (isinstance(node, Callback) and node.template[1] == _OF_A_USER):
        return ()
    if not node.outputs:
        return (Agree((), (), source=node.source),)
    name = f"what the callback in line {node.source.line} gives"
    views = {x.container: (context.containers[x.container], ZERO) for x in node.outputs}
    arrays = tuple(Compared(name, (Use(Kind.READ, x),), views) for x in node.outputs)
    return (RequireAlike(node.outputs, (), arrays, _FOR_CALLBACKS, source=node.source),)
