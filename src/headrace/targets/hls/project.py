"""The files around the kernels: the simulation's entry, the command, connectivity and Makefile."""

from collections.abc import Collection, Iterable, Iterator
from string import Template

from headrace.expr import Symbol, Type
from headrace.ir import Check, Graph, Return, block_effects, walk
from headrace.targets.c.names import identifier, quoted
from headrace.targets.export.c_library import OWN_ERRORS, CLibrary
from headrace.targets.hls.kernel_printer import Interface

_MAKEFILE = Template("""\
# make                     the C simulation, ${name}_sim, which needs only a C and a C++ compiler
# make host                the program for a card, ${name}_host, which needs XRT
# make xclbin PLATFORM=... the binary for a card, which needs Vitis; TARGET may be hw_emu
TARGET ?= hw
CFLAGS ?= -O2
CXXFLAGS ?= -O2
XRT ?= $$(if $$(XILINX_XRT),-I$$(XILINX_XRT)/include -L$$(XILINX_XRT)/lib,-I/usr/include/xrt)
NEEDED = $flags -fopenmp -I.
KERNELS = $kernels
OBJECTS = $objects
VPP = v++ --target $$(TARGET) --platform $$(or $$(PLATFORM),$$(error set PLATFORM to your card's))

.PHONY: sim host xclbin
sim: ${name}_sim
host: ${name}_host
xclbin: $name.xclbin

%.o: %.c $name.c
\t$$(CC) -std=gnu11 $$(NEEDED) $$(CFLAGS) -c $$< -o $$@

%.o: %.cpp
\t$$(CXX) -std=gnu++17 $$(NEEDED) $$(CXXFLAGS) -c $$< -o $$@

${name}_sim: ${name}_sim.cpp ${name}_kernels.cpp $$(OBJECTS)
\t$$(CXX) -std=gnu++17 $$(NEEDED) $$(CXXFLAGS) -Ihls/vendor $$< $$(OBJECTS) $libraries -o $$@

${name}_host: ${name}_xrt.cpp $$(OBJECTS)
\t$$(CXX) -std=gnu++17 $$(NEEDED) $$(CXXFLAGS) $$(XRT) $$^ -lxrt_coreutil $libraries -o $$@

%.xo: ${name}_kernels.cpp hls/kernels.h
\t$$(VPP) --compile --kernel $$* -I. -o $$@ $$<

$name.xclbin: $$(KERNELS:=.xo) $name.cfg
\t$$(VPP) --link --config $name.cfg -o $$@ $$(KERNELS:=.xo)
""")


def makefile(
    library: CLibrary, kernels: Collection[Interface], sources: Iterable[str], flags: Iterable[str]
) -> str:
    """`sources` are those of the host's that both the simulation and a card need."""
    return _MAKEFILE.substitute(
        name=library.name,
        flags=" ".join(flags),
        kernels=" ".join(x.name for x in kernels),
        objects=" ".join(f"{x.rpartition('.')[0]}.o" for x in sources),
        libraries="-llapack -lblas " * bool(library.routines) + "-pthread",
    )


def connectivity(kernels: Collection[Interface]) -> str:
    lines = ["[connectivity]"]
    for kernel in kernels:
        lines.append(f"nk={kernel.name}:1:{kernel.name}_1")
        lines += (f"sp={kernel.name}_1.{port}:{bank}" for port, bank in kernel.ports)
    return "\n".join(lines) + "\n"


def simulation(kernels: Collection[Interface], source: str) -> str:
    """`source` is that of the kernels, or a line that includes it."""
    lines = [
        '#include "hls/simulator.h"',
        source,
        "const hr_simulated_kernel hr_simulated_kernels[] = {",
    ]
    for kernel in kernels:
        given = ",\n        ".join(
            f"{type}(x[{k}])" if k < len(kernel.ports) else f"*(const {type} *)x[{k}].number"
            for k, type in enumerate(kernel.types)
        )
        call = f"{kernel.name}(\n        {given});"
        lines.append(f'    {{"{kernel.name}", [](const hr_argument *x) {{ {call} }}}},')
    return "\n".join([*lines, "    {}};\n"])


def command(library: CLibrary) -> str:
    """The `main` of the exported program."""
    graph, name = library.graph, library.name
    room = max(
        (len(x.values) for x in walk(graph.body) if isinstance(x, Check | Return)), default=0
    )
    dtypes = "".join(f"{_dtype(type)}, " for _, type, _ in library.results)
    error, count = f"{name}_error({len(OWN_ERRORS)} + site)", len(graph.parameters)
    lines = [
        f'#include "{name}.c"\n#include "hls/main.h"\n',
        f"static const char *hr_error(int site) {{ return {error}; }}\n",
        "int main(int argc, char **argv) {",
        "    const hr_parameter parameters[] = {",
        *(f"        {{{x}}}," for x in _parameters(graph)),
        "        {0}};",
        f"    const char *const dtypes[] = {{{dtypes}NULL}};",
        f"    hr_value results[{room + 1}];",
        f"    return hr_main(argc, argv, parameters, {count}, dtypes, results, hr_error);",
    ]
    return "\n".join([*lines, "}\n"])


def _dtype(type: Type) -> str:
    return f"\"'{type.dtype.str}'\""


def _parameters(graph: Graph) -> Iterator[str]:
    written = block_effects(graph.body).writes
    for x in graph.parameters:
        rank, layout = 0, ""
        if not isinstance(x, Symbol):
            rank = len(x.shape)
            layout = "" if x.given_strides else "C" if x.order == tuple(range(rank)) else "F"
        file = quoted(identifier(x.name) if "/" in x.name else x.name)
        flags = (str(y).lower() for y in (isinstance(x, Symbol), x.name in written))
        numbers = x.type.dtype.num, x.type.size, rank
        yield ", ".join(map(str, (file, _dtype(x.type), quoted(layout), *numbers, *flags)))
