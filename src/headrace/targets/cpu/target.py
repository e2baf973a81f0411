"""The CPU's machine record, its lowering, and its compiler flags."""

from dataclasses import dataclass

from headrace.ir import Graph, Machine
from headrace.runtime import blas, toolchain
from headrace.runtime.templates import Template
from headrace.targets.cpu.blas import BLAS
from headrace.targets.cpu.lapack import LAPACK
from headrace.targets.cpu.printer import print_unit
from headrace.targets.cpu.storage import assign_storage
from headrace.targets.cpu.threads import Threading
from headrace.targets.cpu.vectors import BlockedSums, LocalAccumulators, Vectorization
from headrace.targets.cpu.wavefront import Wavefront
from headrace.transforms.pipelines import Pass

LOWER: list[Pass] = [
    Wavefront(),
    Threading(),
    BlockedSums(),
    LocalAccumulators(),
    Vectorization(),
    assign_storage,
]

_FLAGS = (
    "-O3",
    "-fwrapv",  # NumPy's integers wrap.
    "-ffp-contract=off",  # Products round as they do in NumPy.
    "-fno-math-errno",
    "-fno-trapping-math",  # Nothing reads the status flags, so both sides of a `where` may run.
    "-fno-strict-aliasing",  # A complex array and its real part are the same memory.
    "-fopenmp-simd",
)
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
    source: str
    sites: list[Template]
    imports: dict[str, str]


def machine() -> Machine:
    has_fma = bool({"__FMA__", "__ARM_FEATURE_FMA"} & toolchain.features().macros)
    return Machine(has_fma, implementations=("fusible", BLAS, LAPACK, "portable"))


def emit(graph: Graph, strict: bool) -> Program:
    """The C for a lowered graph."""
    source, unit = print_unit(graph, (lambda *_: False) if strict else toolchain.has_vector_form)
    return Program(source, unit.sites, blas.imports(unit.headers))


def build(program: Program) -> bytes:
    features = toolchain.features()
    own = () if "__clang__" in features.macros else _GCC_FLAGS
    vector_math = ["-lmvec"] if "declare simd" in program.source else []
    return toolchain.build(program.source, [*_FLAGS, *own, *features.flags, *vector_math, "-lm"])
