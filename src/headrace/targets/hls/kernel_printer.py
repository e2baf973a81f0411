"""Vitis HLS C++: a function for each processing element, and a dataflow region for each kernel."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from headrace.expr import Load, resolved, value_of
from headrace.ir import Container, Graph, Window, effects, nodes, stem, walk
from headrace.ir.thresholds import Thresholds
from headrace.targets.c.expressions import ExpressionPrinter, Helpers
from headrace.targets.c.names import CPP_KEYWORDS, Identifiers, identifier
from headrace.targets.c.printer import FunctionPrinter, Unit, stored_type
from headrace.targets.hls import nodes as hls
from headrace.targets.hls.nodes import Element, Kernel, Port, Stream, origin

_RESERVED = "half hls ap_int stdin stdout stderr sched_priority control"
_MACRO = re.compile(r"[A-Z][A-Z0-9_]{2,}|[LPM]_\w+")  # What a header may have defined.


class Interface(NamedTuple):
    """A kernel's arguments. Its ports come first, then its arrays' origins, then its symbols."""

    name: str
    types: tuple[str, ...]
    ports: tuple[tuple[str, str], ...]  # The name of each, and its bank.


class _Helpers(Helpers):
    wraps_by_itself = False


class _Identifiers(Identifiers):
    def __init__(self) -> None:
        super().__init__([*CPP_KEYWORDS, *_RESERVED.split()])

    def fresh(self, like: str) -> str:
        return super().fresh(f"v{like}" if _MACRO.fullmatch(identifier(like)) else like)


class KernelUnit(Unit):
    def __init__(self, graph: Graph, thresholds: Thresholds) -> None:
        super().__init__(graph, thresholds)
        self.helpers = _Helpers(thresholds)
        self.interfaces: dict[str, Interface] = {}

    def source(self) -> str:
        functions = (text.replace("@", name, 1) for text, name in self.functions.items())
        parts = '#include "hls/kernels.h"', *self.helpers.definitions.values(), *functions
        return "\n\n".join(parts) + "\n"

    def kernel(self, kernel: Kernel) -> str:
        """Prints it, and gives its name."""
        arrays = {x.name: x for x in kernel.arrays}
        banks, names = dict(zip(arrays, kernel.banks, strict=True)), _Identifiers()
        ports = {
            (element, x): names.fresh(f"{stem(x.container)}_{'out' if x.writes else 'in'}")
            for element in kernel.elements
            for x in element.ports
        }
        numbers = [*map(origin, arrays), *kernel.symbols]
        parameters = {name: _port_type(x, arrays[x.container]) for (_, x), name in ports.items()}
        parameters |= {names[x.name]: stored_type(x.type) for x in numbers}
        placed = tuple((name, banks[x.container]) for (_, x), name in ports.items())
        lines = [f"    /* {', '.join(f'{name} in {bank}' for name, bank in placed)} */"]
        lines += (
            f"#pragma HLS interface mode=m_axi port={name} offset=slave bundle=gmem{k}"
            for k, name in enumerate(ports.values())
        )
        lines += (
            f"#pragma HLS interface mode=s_axilite port={name} bundle=control"
            for name in (*parameters, "return")
        )
        lines += "#pragma HLS dataflow", "    HR_DATAFLOW;"
        for x in kernel.streams:
            word, name = f"hr_word<{stored_type(x.type)}, {x.lanes}>", names[x.name]
            lines.append(f'    hls::stream<{word}, {x.depth}> {name}("{name}");')
        for element in kernel.elements:
            printer = _ElementPrinter(self, element, arrays)
            function = printer.define()
            given = [ports[element, x] for x in element.ports]
            given += (names[x.name] for x in printer.streams)
            given += (
                str(element.constants[x]) if x in element.constants else names[x.name]
                for x in printer.free_symbols
            )
            lines.append(f"    HR_ELEMENT({function}({', '.join(given)}));")
        head = _head('extern "C" void', [f"{type} {name}" for name, type in parameters.items()])
        name = self.define("kernel", "\n".join([f"{head} {{", *lines, "    HR_JOIN;", "}"]))
        self.interfaces[name] = Interface(name, tuple(parameters.values()), placed)
        return name


def _head(result: str, parameters: Sequence[str]) -> str:
    return f"{result} @(\n    " + ",\n    ".join(parameters) + ")"


def _word(stream: Stream) -> str:
    return f"<{stored_type(stream.type)}, {stream.lanes}>"


def _port_type(port: Port, container: Container) -> str:
    type = stored_type(container.type)
    return f"hr_wide_port<{type}, {port.lanes}>" if port.lanes else f"hr_pointer<{type}>"


class _ElementPrinter(FunctionPrinter):
    def __init__(self, unit: KernelUnit, element: Element, arrays: dict[str, Container]) -> None:
        super().__init__(unit)
        self.names, self._element, self._arrays = _Identifiers(), element, arrays
        self.streams: dict[Stream, None] = {}
        self._memories = [x for x in walk(element.body) if isinstance(x, hls.OnChip)]
        unit.containers |= arrays | {x.container.name: x.container for x in self._memories}

    def define(self) -> str:
        element = self._element
        moves = {x.port: x for x in walk(element.body) if isinstance(x, hls.Move)}
        for port in element.ports:
            if port in moves:
                self.line(
                    f"{moves[port].mover}{_word(moves[port].stream)} {self.names['mover.%']};"
                )
            else:
                self.line(f"{self.names[port.container]} += {self.symbol(origin(port.container))};")
        self.block(element.body)
        parameters = [
            f"{_port_type(x, self._arrays[x.container])} {self.names[x.container]}"
            for x in element.ports
        ]
        parameters += (f"hr_stream{_word(x)} &{self.names[x.name]}" for x in self.streams)
        parameters += (f"{x.type.c} {self.names[x.name]}" for x in self.free_symbols)
        text = f"{_head('static void', parameters)} {self.body_text()}"
        return self.unit.define(identifier(element.name).rstrip("_"), text)

    def _pragma(self, text: str) -> None:
        self.lines.append(f"#pragma HLS {text}")

    def _stream(self, stream: Stream) -> str:
        self.streams[stream] = None
        return self.names[stream.name]

    def element(self, load: Load, printer: ExpressionPrinter) -> str:
        text = super().element(load, printer)
        return f"HR_READ({text})" if load.container in self._arrays else text

    def _tasklet(self, node: nodes.Tasklet) -> None:
        if node.target.container not in self._arrays:
            super()._tasklet(node)
            return
        value = resolved(node.wcr, node.target, node.value) if node.wcr else node.value
        printer = self.printer(value, *node.target.operands)
        self.line(f"HR_WRITE({super().element(node.target, printer)}, {printer.text(value)});")

    def _onchip(self, node: hls.OnChip) -> None:
        container, name = node.container, self.names[node.container.name]
        if not container.shape:
            self._alloc(node)
            return
        size = max(value_of(container.size), 1)
        self.line(f"{stored_type(container.type)} {name}[{size}]{'' if node.lanes else ' = {}'};")
        if node.lanes != 1:
            kind = f"cyclic factor={node.lanes}" if node.lanes else "complete"
            self._pragma(f"array_partition variable={name} type={kind}")

    def _repeat(self, node: nodes.For | nodes.While, head: str, can_be_stopped: bool) -> None:
        start = len(self.lines) + 1
        super()._repeat(node, head, False)
        self.lines[start:start] = [f"#pragma HLS {x}" for x in self._directives(node)]

    def _directives(self, loop: nodes.For | nodes.While) -> list[str]:
        if isinstance(loop, hls.Unrolled):
            return ["unroll"]
        if not isinstance(loop, hls.Pipelined):
            return []
        seen = effects(loop)
        carried = (x for x in self._memories if x.container.name in seen.reads & seen.writes)
        # By default a pipeline that lacks input holds back its results, which can deadlock where
        # paths meet again. Vitis has no free-running ones with ports, but those only begin or end.
        sends = any(isinstance(x, hls.Send) for x in walk(loop.body))
        style = " style=frp" if sends and not self._element.ports else ""
        return [
            f"pipeline II=1{style}" if loop.is_free else "pipeline",
            *(
                f"dependence variable={self.names[x.container.name]} type=inter direction=RAW "
                f"distance={x.distance} true"
                for x in carried
                if x.distance
            ),
        ]

    def _pipelined(self, node: nodes.For) -> None:
        self.counted_loop(node)

    _unrolled = _pipelined

    def _receive(self, node: hls.Receive) -> None:
        stream, place = node.stream, self.address(node.outputs[0].first)
        self.line(f"hr_receive{_word(stream)}({self._stream(stream)}, {place});")

    def _send(self, node: hls.Send) -> None:
        (word,), stream = node.inputs, node.stream
        assert isinstance(word, Window)
        self.line(f"hr_send{_word(stream)}({self._stream(stream)}, {self.address(word.first)});")

    def _move(self, node: hls.Move) -> None:
        row = ", ".join(self.expression(x) for x in node.inputs if not isinstance(x, Window))
        ends = f"{self.names[node.port.container]}, {self._stream(node.stream)}"
        self.line(f"{self.names['mover.%']}.move({ends}, hr_row{{{row}}});")
