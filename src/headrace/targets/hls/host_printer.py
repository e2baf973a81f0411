"""What an FPGA adds to the host's C: launches of kernels, and copies of their arrays."""

from headrace.expr import Expr
from headrace.ir import Graph, Window
from headrace.targets.c.names import quoted
from headrace.targets.c.printer import FunctionPrinter, stored_type
from headrace.targets.devices.nodes import Fetch
from headrace.targets.hls.kernel_printer import KernelUnit
from headrace.targets.hls.nodes import Launch, span
from headrace.targets.host.printer import HostFunction, HostUnit
from headrace.transforms.core.base import Settings

THROW = "headrace.runtime.fpga:throw"


class HlsUnit(HostUnit):
    FIRST_HEADERS = ("hls/host.h",)

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__(graph, settings)
        self.kernels = KernelUnit(graph, self.thresholds)
        self.counters: dict[str, int] = {}  # By container.
        self.banks: dict[str, int] = {}
        self.site_for_errors = self.site(["call", THROW])

    def function(self, is_entry: bool = False) -> HostFunction:
        return HlsFunction(self, is_entry)


class HlsFunction(HostFunction):
    unit: HlsUnit

    def call_body(self, graph: Graph, body: FunctionPrinter) -> None:
        counters = "".join(f"{{{quoted(name)}}}, " for name in self.unit.counters)
        self.line(f"hr_traffic hr_counters[] = {{{counters}{{0}}}};")
        given = f"call, hr_counters, {len(self.unit.counters)}, {self.unit.site_for_errors}"
        self.line(f"__attribute__((cleanup(hr_end))) hr_session hr_own = {{{given}}};")
        self.line("hr_begin(&hr_own);")
        super().call_body(graph, body)

    def _span(self, window: Window) -> list[str]:
        return list(map(self.expression, span(self.unit.containers[window.container])))

    def _fetch(self, node: Fetch) -> None:
        if node.calls_back:  # That code may reach any memory.
            self.line(f"if (!hr_to_host(call, NULL, NULL, true)) {self.stop()}")
            return
        for window in (x for x in node.inputs + node.outputs if isinstance(x, Window)):
            ends = ", ".join(
                f"{self.variable(window.container)} + ({x})" for x in self._span(window)
            )
            writes = str(window in node.outputs).lower()
            self.line(f"if (!hr_to_host(call, {ends}, {writes})) {self.stop()}")

    def _launch(self, node: Launch) -> None:
        kernel, unit = node.kernel, self.unit
        names = [x.name for x in kernel.arrays]
        windows = [x for x in node.inputs if isinstance(x, Window)]
        values = [x for x in node.inputs if isinstance(x, Expr)]
        ports = [names.index(x.container) for element in kernel.elements for x in element.ports]
        name = unit.kernels.kernel(kernel)
        with self.braces(f"/* line {node.source.line} */"):
            arrays = []
            for k, window in enumerate(windows):
                use = "HR_READS"
                if window in node.outputs:
                    use = f"({self.expression(values[k])}) ? HR_OVERWRITES : HR_UPDATES"
                bank = unit.banks.setdefault(kernel.banks[k], len(unit.banks))
                counter = unit.counters.setdefault(names[k], len(unit.counters))
                fields = window.type.size, bank, ports.index(k), counter, use
                arrays.append([self.variable(window.container), *self._span(window), *fields])
            origins = [f".number = &hr_arrays[{k}].at, .size = 8" for k in range(len(names))]
            numbers = [
                f".number = &({stored_type(x.type)}){{{self.expression(x)}}}, .size = {x.type.size}"
                for x in values[len(names) :]
            ]
            arguments = ["0"] * len(ports) + origins + numbers
            self._table("hr_array hr_arrays", [", ".join(map(str, x)) for x in arrays])
            self._table("hr_argument hr_arguments", arguments)
            given = (
                f'"{name}", hr_arrays, {len(arrays)}, (int[]){{{", ".join(map(str, ports))}}}, '
                f"{len(ports)}, hr_arguments, {len(arguments)}"
            )
            self.line(f"if (!hr_launch(call, {given})) {self.stop()}")

    def _table(self, declaration: str, rows: list[str]) -> None:
        with self.braces(f"{declaration}[] ="):
            for row in rows:
                self.line(f"{{{row}}},")
        self.lines[-1] += ";"
