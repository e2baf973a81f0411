"""The two forms of a copy, a `Copy` node and a nest of maps, and what outdates one."""

from typing import NamedTuple

from headrace.analysis.regions import swept
from headrace.expr import ONE, ZERO, Load
from headrace.ir import (
    Container,
    For,
    Memlet,
    Node,
    Tasklet,
    Window,
    effects,
    is_steady,
    memlets,
    unnest,
)
from headrace.library.copy import Copy, as_maps
from headrace.transforms.core.base import Context, Cursor, Transformation


class Move(NamedTuple):
    origin: Window
    target: Window


def as_move(node: Node) -> Move | None:
    """What `node` copies from one container to another, if that is all it does."""
    origin: object = None
    target: object = None
    match unnest(node):
        case [], (Copy(inputs=(origin,), outputs=(target,)),):
            pass
        case [_, *_] as loops, (Tasklet(value=Load() as value, wcr=None) as store,):
            origin, target = _swept(value, loops), _swept(store.target, loops)
    if not (isinstance(origin, Window) and isinstance(target, Window)):
        return None
    is_fixed = len(origin.first.loads) == len(target.first.loads) == 1
    return Move(origin, target) if is_fixed and origin.container != target.container else None


def _swept(element: Load, loops: list[For]) -> Window | None:
    if not all(is_steady(loop, loops[0]) for loop in loops):
        return None
    return swept(element, {x.symbol: x.start for x in loops}, tuple(x.extent for x in loops))


def counterpart(container: Container, own: Window, other: Window) -> Window | None:
    """`other` with the container's axes, if `own`, of the same shape, is all of the container."""
    whole, still = container.whole, (ZERO,) * len(other.first.operands)
    moves = {(x, n): y for x, n, y in zip(own.steps, own.shape, other.steps, strict=True)}
    axes = list(zip(whole.steps, whole.shape, strict=True))
    long = [axis for axis in axes if axis[1] is not ONE]
    is_whole = len(long) == sum(n is not ONE for n in own.shape) and moves.keys() >= set(long)
    if own.first is not whole.first or not is_whole:
        return None
    return Window(other.first, tuple(moves.get(axis, still) for axis in axes), container.shape)


def disturbs(node: Node, memlet: Memlet, context: Context) -> bool:
    """Whether it matters that `memlet` moves before `node` or after it."""
    return effects(node).calls_back or any(context.dependences.between([memlet], memlets(node)))


class CopyToMap(Transformation):
    """Turns a copy into maps, which other transformations can then tile or fuse.

    b[0:n, 0:m] = Copy(a[0:n, 0:m])     ->     map i in 0:n: map j in 0:m: b[i, j] = a[i, j]
    """

    candidates = Copy

    def apply(self, cursor: Cursor[Copy]) -> None:
        node, context = cursor.node, cursor.context
        cursor.replace(as_maps(node, context.names, context.containers))
