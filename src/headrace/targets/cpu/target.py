"""The CPU's machine record, its lowering, and its compiler flags."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from headrace.ir import Graph, Machine
from headrace.runtime import blas, state, toolchain
from headrace.runtime.templates import Template
from headrace.targets.c_printer import Listing
from headrace.targets.cpu.blas import BLAS
from headrace.targets.cpu.lapack import LAPACK
from headrace.targets.cpu.library import Library
from headrace.targets.cpu.printer import CpuUnit, print_unit
from headrace.targets.cpu.units import Sections
from headrace.transforms.core.base import Settings
from headrace.transforms.loops.column_blocking import ColumnBlocking
from headrace.transforms.loops.jamming import UnrollAndJam
from headrace.transforms.loops.register_tiles import PlaneTiling
from headrace.transforms.loops.transposes import TransposeTiling
from headrace.transforms.parallel.straightening import DeferredChecks, UnitPaces
from headrace.transforms.parallel.threads import Threading
from headrace.transforms.parallel.vectors import BlockedSums, LocalAccumulators, VectorLoops
from headrace.transforms.pipelines import Pass
from headrace.transforms.stencils.blocking import StencilBlocking
from headrace.transforms.storage.dense_windows import DenseWindows
from headrace.transforms.storage.stack import assign_storage
from headrace.transforms.sweeps import TimeTiling, Wavefront

LOWER: list[Pass] = [
    DenseWindows(),
    TimeTiling(),
    ColumnBlocking(),
    StencilBlocking(),
    Wavefront(),
    DeferredChecks(),
    Threading(),
    UnitPaces(),
    UnrollAndJam(),
    PlaneTiling(),
    TransposeTiling(),
    BlockedSums(),
    LocalAccumulators(),
    VectorLoops(),
    assign_storage,
]

# A virtual machine reports all of a cache that it shares with other guests.
_MOST_OUTER_CACHE_BYTES = 16 << 20
_GCC_FLAGS = (
    "-fno-tree-sink",  # It would move the sides of a `where` back under their condition.
    "-fno-split-paths",  # It turns conditional moves into branches on data.
    # GCC's own addresses with a base of zero would pass for null, and their loops be dropped.
    "-fno-delete-null-pointer-checks",
    "--param=vect-epilogues-nomask=0",  # Vector epilogues double the time to compile.
    # Otherwise a sine and a cosine become one `sincos`, which has no vector form.
    *(f"-fno-builtin-{name}" for name in ("sin", "cos", "sinf", "cosf")),
)


@dataclass(frozen=True)
class Program:
    sections: Sections
    sites: list[Template]
    imports: dict[str, str]
    links: state.Links
    has_user_code: bool
    graph: Graph
    listings: list[Listing]  # For the viewer, of the host and of any device.

    # The lines of an exported Makefile that choose the compiler and the processor.
    _MAKE_SETTINGS: ClassVar[str] = "ARCH ?= -march=native\n"

    @property
    def is_relaxed(self) -> bool:
        return self.graph.is_relaxed

    @cached_property
    def source(self) -> str:
        return self.sections.whole()

    def exported(self, name: str) -> dict[str, str]:
        """The files that `headrace export` writes, but for the runtime's headers."""
        library = Library(name, self.graph, self.sites, self.imports, self.links)
        return library.files(self.sections.whole(), self._arithmetic(), self._MAKE_SETTINGS)

    def host_files(self, name: str) -> dict[str, str]:
        """The C as it is, for a program whose host code needs a device's runtime."""
        files = {f"{name}_host.c": self.sections.whole()}
        for language, text in self.links["sources"].items():
            files[f"{name}_native.{language.lower()}"] = text
        return files

    def build(self) -> bytes:
        """The shared library."""
        return self._compiled(None)

    def _arithmetic(self) -> list[str]:
        own = () if "__clang__" in toolchain.features().macros else _GCC_FLAGS
        return [*toolchain.ARITHMETIC, *own, *["-ffp-contract=fast"] * self.is_relaxed]

    def _processor_flags(self) -> list[str]:
        features = toolchain.features()
        # Compilers prefer half the width, which is slower, and at which GCC calls no vector math.
        widest = ["-mprefer-vector-width=512"] * ("__AVX512F__" in features.macros)
        return [*features.flags, *widest]

    def _compiled(self, whole: str | None) -> bytes:
        """`whole` is its C, if that is not just what was printed."""
        vector_math = ["-lmvec"] if "declare simd" in self.source else []
        flags = [*self._arithmetic(), *self._processor_flags(), *vector_math, "-lm"]
        if self.links["sources"]:
            state.binary_of(self.links["sources"])  # Its errors belong to compiling, not to a call.
        if self.has_user_code:
            return toolchain.build_user_code({"C": whole or self.source}, flags)
        files = [whole] if whole else self.sections.files(os.cpu_count() or 1)
        return toolchain.build_files(files, flags)


def machine(target: str = "cpu") -> Machine:
    has_fma = bool({"__FMA__", "__ARM_FEATURE_FMA"} & toolchain.features().macros)
    implementations = "fusible", BLAS, LAPACK, "portable"
    caches = toolchain.cache_bytes(2), min(toolchain.cache_bytes(3), _MOST_OUTER_CACHE_BYTES)
    return Machine(has_fma, implementations, os.cpu_count() or 1, *caches, target=target)


def emit(graph: Graph, settings: Settings, unit: CpuUnit | None = None) -> Program:
    """The C for a lowered graph."""
    unit = unit or CpuUnit(graph)
    if settings.flushes_denormals:
        unit.flush_denormals()
    sections = print_unit(graph, unit, settings.strict)
    definitions = dict.fromkeys(settings.machine.thresholds.runtime.definitions(), True)
    sections = replace(sections, includes={**definitions, **sections.includes})
    links, has_user_code = unit.natives.links(), bool(unit.natives.prototypes())
    imports, listings = blas.imports(unit.headers), unit.listings
    if kernels := getattr(unit, "kernels", None):
        listings = kernels.listings + listings
    return Program(sections, unit.sites, imports, links, has_user_code, graph, listings)
