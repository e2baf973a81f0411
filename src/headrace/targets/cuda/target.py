"""A GPU's machine record, its lowering, and how its two halves are built."""

from dataclasses import replace
from functools import cached_property

from headrace.ir import Graph, Machine
from headrace.runtime import compilers, provenance
from headrace.runtime.cuda import backends, nvrtc
from headrace.targets import cpu
from headrace.targets.base import Program
from headrace.targets.cuda.alternation import AlternatingBuffers
from headrace.targets.cuda.exclusions import exclude_copies
from headrace.targets.cuda.host_printer import CudaUnit
from headrace.targets.cuda.kernels import ThreadMapping
from headrace.targets.cuda.offloading import offload
from headrace.targets.cuda.reach import require_reachable
from headrace.targets.cuda.scans import ParallelScan
from headrace.targets.cuda.serial_work import offload_serial_work
from headrace.targets.cuda.splitting import Splitting, launch_divided
from headrace.targets.devices.transfers import AddTransfers
from headrace.transforms.core.base import Settings
from headrace.transforms.pipelines import Pass
from headrace.transforms.storage.dense_windows import DenseWindows

LOWER: list[Pass] = [
    DenseWindows(),
    AlternatingBuffers(),
    ParallelScan(),
    Splitting(),
    offload,
    offload_serial_work,
    ThreadMapping(),
    launch_divided,
    AddTransfers(by_address=False, keeps_copies=True),
    exclude_copies,
    require_reachable,
    *cpu.LOWER,
]


class CudaProgram(Program):
    def __init__(self, unit: CudaUnit) -> None:
        super().__init__(unit)
        self.target, self.kernel_names = unit.target, (*unit.table,)
        self.kernels = unit.kernels.source()  # With all their support.
        self._shown, self.listings = unit.kernels.text(), unit.kernels.listings + self.listings

    @cached_property
    def source(self) -> str:
        return f"/* Device */\n\n{self._shown}\n/* Host */\n\n{self.sections.whole()}"

    def exported(self, name: str) -> dict[str, str]:
        kernels = {f"{name}_kernels.cu": self.kernels} if self.kernels else {}
        return self.host_files(name) | kernels

    def build(self) -> bytes:
        device, image = backends.backend(self.target), b""
        if self.kernel_names and device.is_simulated:
            from headrace.runtime.cuda import simulator

            image = simulator.compile_kernels(self.kernels, self.kernel_names, self.is_relaxed)
        elif self.kernel_names:
            image = nvrtc.compile_kernels(self.kernels, device.architectures, self.is_relaxed)
        escaped = "\\x" + image.hex(" ").replace(" ", "\\x") if image else ""
        attributes = '__attribute__((aligned(16), visibility("hidden")))'
        data = f'{attributes} const char hr_image[] = "{escaped}";'
        binary = self._compiled(self.sections.whole() + data + "\n")
        if self.kernel_names and device.is_simulated:
            return binary + provenance.record({"CPP": compilers.require("CPP")})
        return binary


def machine(target: str) -> Machine:
    return replace(cpu.machine(target), has_fma=True)


def emit(graph: Graph, settings: Settings) -> Program:
    return CudaProgram(CudaUnit(graph, settings))
