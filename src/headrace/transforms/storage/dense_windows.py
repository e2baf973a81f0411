"""Makes true what native code assumes: that a window's elements are adjacent, in C order.

b[] = Native(a[0:n, j])    ->    alloc own[n];  map i in 0:n: own[i] = a[i, j]
                                 b[] = Native(own[0:n])
"""

from dataclasses import replace
from typing import NoReturn

from headrace.expr import ONE
from headrace.ir import Alloc, Container, Map, Native, Node, Storage, Trait, Window
from headrace.ir.data import dense_strides
from headrace.runtime.errors import CompileError
from headrace.transforms.core.base import Cursor, Transformation
from headrace.transforms.primitives.storage import copy


class DenseWindows(Transformation):
    candidates = Native
    _needs = Trait.WINDOWS

    def apply(self, cursor: Cursor[Native]) -> None:
        node, context = cursor.node, cursor.context
        before: list[Node] = []
        after: list[Node] = []
        copies: dict[Window, Window] = {}
        for name, window in zip(node.connectors, node.inputs + node.outputs, strict=True):
            if not isinstance(window, Window) or window in copies:
                continue
            container = context.containers[window.container]
            if container.storage is Storage.STREAM:
                raise CompileError(f"{node.source}: native code cannot use the stream {name}")
            if not _is_dense(window, container):
                _require_private(name, window, node, cursor)
                own = context.allocate(name, window.type, window.shape)
                copies[window], source = own.whole, node.source
                before += Alloc(own, source=source), *copy(context, window, own.whole, source)
                after += copy(context, own.whole, window, source) if window in node.outputs else ()
        if copies:
            inputs = tuple(copies.get(x, x) if isinstance(x, Window) else x for x in node.inputs)
            outputs = tuple(copies.get(x, x) for x in node.outputs)
            cursor.replace([*before, replace(node, inputs=inputs, outputs=outputs), *after])


def _is_dense(window: Window, container: Container) -> bool:
    wanted = dense_strides(window.shape, range(len(window.shape)))
    axes = zip(window.shape, window.strides(container), wanted, strict=True)
    return all(extent is ONE or stride is dense for extent, stride, dense in axes)


def _require_private(name: str, window: Window, node: Native, cursor: Cursor) -> None:
    """A copy must not hide a write from another connector, or undo another iteration's."""

    def refuse(reason: str) -> NoReturn:
        raise CompileError(
            f"{node.source}: the elements of the connector {name} are not adjacent in C order, and "
            f"it cannot be copied because {reason}.\n"
            "Pass a contiguous array, or name single elements."
        )

    dependences = cursor.context.dependences
    rivals = node.inputs + node.outputs if window in node.outputs else node.outputs
    others = [x.memlet(True) for x in rivals if isinstance(x, Window) and x != window]
    if any(dependences.between([window.memlet(True)], others)):
        refuse("another connector may overlap it")
    if window in node.outputs:
        maps = (x for x in cursor.ancestors if isinstance(x, Map))
        if any(d.first.container == window.container for x in maps for d in dependences.carried(x)):
            refuse("other iterations of the map may write to it")
