"""Turns a graph into nested boxes: control flow around states, and maps within those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from headrace import ir
from headrace.ir.edit import unnest
from headrace.ir.states import Run, split_states
from headrace.targets.devices.nodes import OnDevice
from headrace.viz.viewer import labels
from headrace.viz.viewer.boxes import Box, Flow, Line, Link
from headrace.viz.viewer.dataflow import Dataflow


def boxes_of(graph: ir.Graph) -> Box:
    scope = _Scope(ir.containers(graph), frozenset(x.name for x in graph.arguments))
    signature = ir.to_text(replace(graph, body=())).removesuffix("  pass\n").rstrip()
    title = Line(labels.clipped(graph.name), "title")
    return Box("graph", [title], signature, flows=scope.control(graph.body))


@dataclass(frozen=True)
class _Scope:
    containers: dict[str, ir.Container]
    arguments: frozenset[str]
    shows_states: bool = True  # Inside a map, all is dataflow.

    def control(self, block: ir.Block) -> list[Flow]:
        if not self.shows_states:
            return self._dataflow(block, is_inner=True)
        parts = (
            self._state(x) if isinstance(x, Run) else self._node(x) for x in split_states(block)
        )
        steps = [box for box in parts if box is not None]
        links = [Link(*ends, "control arrow") for ends in pairwise(steps)]
        return [Flow([[box] for box in steps], links)] if steps else []

    def _state(self, run: Run) -> Box | None:
        if not (flows := self._dataflow(run.nodes, is_inner=False)) and not run.name:
            return None
        return _titled("state", f"state {run.name or ''}".rstrip(), (), flows, run.nodes)

    def _dataflow(self, block: ir.Block, is_inner: bool) -> list[Flow]:
        boxes = list(replace(self, shows_states=False)._computations(block))
        allocated = [x.container.name for x in block if isinstance(x, ir.Alloc)]
        return Dataflow(self.containers, self.arguments, is_inner).flows(boxes, allocated)

    def _computations(self, block: ir.Block) -> Iterator[Box]:
        """A run of plain statements is one tasklet."""
        shown = (x for x in block if not isinstance(x, ir.Alloc | ir.State))
        for is_plain, run in groupby(shown, _is_plain):
            nodes = tuple(run)
            yield from [_tasklet(nodes)] if is_plain else map(self._node, nodes)

    def _node(self, node: ir.Node) -> Box:
        if isinstance(node, ir.Operation):
            return self._operation(node)
        if not node.BLOCKS:
            return _tasklet((node,))
        text = labels.text_of(node)
        if isinstance(node, ir.Map):
            nest, body = unnest(node)
            return _titled("map", text, tuple(nest), self.control(body), (node,))
        if isinstance(node, ir.Branch) and node.otherwise:
            sides = zip(("then", "else"), node.blocks, strict=True)
            boxes = (_titled("branch", name, (), self.control(x), x) for name, x in sides)
            return _titled("branch", text, (node,), [Flow([[x]]) for x in boxes], (node,))
        if isinstance(node, ir.Region) and node.work is not None and self.shows_states:
            return _titled("region", text, (node,), self._dataflow(node.body, False), (node,))
        kind = {ir.Branch: "branch", ir.Region: "region", ir.Function: "region"}.get(
            type(node), "loop"
        )
        return _titled(kind, text, (node,), self.control(node.blocks[0]), (node,))

    def _operation(self, node: ir.Operation) -> Box:
        title = Line(labels.clipped(labels.title_of(node)), "title")
        lines = [title, *labels.place((node,))]
        return Box("library", lines, labels.text_of(node), (node,), self._inside(node))

    def _inside(self, node: ir.Operation) -> list[Flow]:
        """A nested graph, a GPU's kernel, or the processing elements of an FPGA's."""
        if graphs := getattr(node, "graphs", ()):
            return boxes_of(graphs[0]).flows
        flows: list[Flow] = []
        for name, body, arrays in node.code() if isinstance(node, OnDevice) else ():
            inside = self._within(body, *arrays)
            flows += [Flow([[_titled("map", name, (), inside, body)]])] if name else inside
        return flows

    def _within(self, body: ir.Block, *own: ir.Container) -> list[Flow]:
        declared = (x.container for x in ir.walk(body) if isinstance(x, ir.Alloc | ir.View))
        containers = self.containers | {x.name: x for x in (*own, *declared)}
        return _Scope(containers, self.arguments, False).control(body)


def _titled(kind: str, text: str, nodes: ir.Block, flows: list[Flow], contents: ir.Block) -> Box:
    return Box(
        kind, [*labels.wrapped(text, 2, "title"), *labels.place(contents)], text, nodes, flows
    )


def _is_plain(node: ir.Node) -> bool:
    return not (node.BLOCKS or isinstance(node, ir.Operation))


def _tasklet(nodes: ir.Block) -> Box:
    texts = list(map(labels.text_of, nodes))
    return Box("tasklet", labels.statement_lines(texts), "\n".join(texts), nodes)
