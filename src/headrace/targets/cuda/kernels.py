"""Lays threads over offloaded code, and gives the node that launches it."""

from dataclasses import replace

from headrace.analysis.conflicts import fixed_targets
from headrace.analysis.regions import overwrites
from headrace.analysis.strides import stride_cost
from headrace.expr import ONE, ZERO, floor_divide, less, maximum, minimum, substitute, value_of
from headrace.ir import (
    AtomicUpdate,
    Block,
    Branch,
    Container,
    For,
    Map,
    Node,
    Region,
    While,
    block_memlets,
    effects,
    rectangle,
    renest,
)
from headrace.targets.cuda.abilities import down_to_wide_maps, has_wide_map, is_wide, width
from headrace.targets.cuda.nodes import Kernel, Launch, Layout, Offloaded, OverLanes, OverTeams
from headrace.targets.cuda.reductions import Accumulators, conflicts, with_atomics
from headrace.targets.cuda.teams import Team
from headrace.targets.cuda.threads import Shared, guarded, with_own_arrays
from headrace.transforms.core.base import Context, Cursor, Transformation
from headrace.transforms.loops.jamming import is_light
from headrace.transforms.primitives.parallel import serialize
from headrace.transforms.primitives.splitting import split
from headrace.transforms.primitives.unrolling import side_by_side


class ThreadMapping(Transformation):
    candidates = Offloaded

    def apply(self, cursor: Cursor[Offloaded]) -> None:
        node, context = cursor.node, cursor.context
        first, seen = node.body[0], effects(node)
        if len(node.body) == 1 and is_wide(first, context.thresholds):
            kernel = _of_map(first, context)
        elif has_wide_map(node, context.thresholds):
            kernel = _of_loop(node, context)
        else:
            arrays: list[Container] = []
            body = guarded(
                Region("", with_own_arrays(node.body, arrays, context.thresholds)),
                ZERO,
                ZERO,
                context,
            )
            alone = OverTeams(context.names.symbol("n"), ZERO, ONE, (body,))
            kernel = Kernel(Layout.TEAMS, ONE, ONE, (alone,), (), tuple(arrays))
        inputs, outputs = (
            tuple(context.containers[name].whole for name in sorted(names))
            for names in (seen.reads - seen.writes, seen.writes)
        )
        overwritten = _overwritten(node, context)
        cursor.replace([Launch(inputs, outputs, kernel, overwritten, source=node.source)])


def _overwritten(node: Offloaded, context: Context) -> frozenset[str]:
    """A kernel whose check fails leaves some of the old contents."""
    names = () if effects(node).errors else effects(node).writes
    own = (context.containers[x] for x in names if not context.dependences.is_shared(x))
    return frozenset(x.name for x in own if overwrites(node, x, context.facts))


def _of_loop(node: Offloaded, context: Context) -> Kernel:
    label = context.names.fresh("failed")
    team = Team(node.body, label, ZERO, set(), True, context)
    arrays = tuple(team.team_arrays), tuple(team.thread_arrays)
    return Kernel(
        Layout.GRID, ONE, width(node, context.thresholds), (Region(label, team.body),), *arrays
    )


def _of_map(node: Node, context: Context) -> Kernel:
    loops, body = rectangle(node)
    names = conflicts(loops, context)
    totals = Accumulators.of(node, names, context)
    names = [x for x in names if all(target.container != x for target in totals.totals)]
    last = loops[-1]
    assert isinstance(last, Map)
    sums_rows = (
        len(loops) > 1
        and is_wide(last, context.thresholds)
        and any(fixed_targets(last, x) for x in names)
    )
    if sums_rows:
        loops, body = loops[:-1], (last,)
    body = totals.retargeted(body)
    if any(has_wide_map(x, context.thresholds) for x in body):
        kernel = _in_teams(loops, with_atomics(body, names), totals, context)
    else:
        kernel = _flat(loops, body, names, context)
    return replace(kernel, body=(*totals.opening(), *kernel.body, *totals.written_by_block()))


def _in_teams(loops: list[For], body: Block, totals: Accumulators, context: Context) -> Kernel:
    rows, label = Shared(loops, context), context.names.fresh("failed")
    team = Team(body, label, rows.number, totals.names, False, context)
    lanes = width(Region("", body), context.thresholds)
    lanes = substitute(lanes, {x.symbol: floor_divide(x.start + x.stop, 2) for x in loops})
    if _favours_rows(loops[-1], body, context):
        enough = context.thresholds.enough_device_threads
        lanes = minimum(lanes, floor_divide(enough, maximum(rows.count, 1)))
    region = Region(label, (rows.dealt(OverTeams, team.body),))
    arrays = tuple(team.team_arrays), tuple(team.thread_arrays)
    return Kernel(Layout.TEAMS, rows.count, lanes, (region,), *arrays)


def _favours_rows(row: For, body: Block, context: Context) -> bool:
    """Whether neighbouring threads do better on neighbouring rows than within one."""
    for node in down_to_wide_maps(body, context.thresholds):
        if is_wide(node, context.thresholds):
            (*_, column), inside = rectangle(node)
            accesses = {
                x for x in block_memlets(inside) if {row.symbol, column.symbol} <= x.symbols
            }
            down, along = (
                stride_cost(accesses, x.symbol, context.containers) for x in (row, column)
            )
            if down < along:
                return True
        elif not has_wide_map(node, context.thresholds) and (
            isinstance(node, While) or (isinstance(node, For) and value_of(node.extent) is None)
        ):
            return True
    return False


def _flat(loops: list[For], body: Block, names: list[str], context: Context) -> Kernel:
    *outer, last = loops
    if outer and is_light(body, context.thresholds):
        outer[0], body = _in_register_tiles(outer[0], body, context)
    rows, columns, arrays = Shared(outer, context), Shared([last], context), list[Container]()
    down = Accumulators.of(renest(outer, body)[0], names, context) if outer else None
    body = with_own_arrays(
        with_atomics(down.retargeted(body) if down else body, names), arrays, context.thresholds
    )
    if down and down.totals:
        column = *down.opening(), rows.dealt(OverTeams, body), *down.updates(AtomicUpdate)
        nest = columns.dealt(OverLanes, column)
    else:
        nest = rows.dealt(OverTeams, (columns.dealt(OverLanes, body),))
    checked = guarded(nest, rows.number, columns.number, context)
    return Kernel(Layout.FLAT, rows.count, columns.count, (checked,), (), tuple(arrays))


def _in_register_tiles(loop: For, body: Block, context: Context) -> tuple[For, Block]:
    """A thread takes several rows, and loads for all before it stores, so that they share loads."""
    height = context.thresholds.rows_per_device_thread
    if (value_of(loop.extent) or height) < height:
        return loop, body
    tiles, rows = split(context, replace(loop, body=body), height, "tile")
    whole = side_by_side(context, body, loop.symbol, rows.start, height)
    if value_of(rows.extent) == height:
        return tiles, whole
    last = serialize(replace(rows, stop=loop.stop))
    return tiles, (Branch(less(rows.start + height - 1, loop.stop), whole, (last,)),)
