"""Has the whole graph compiled for a GPU, whose lowering then places its maps and data.

sdfg f(a, b): ...     ->     sdfg f(a, b): GPU(exclude_copyin=('b',)) ...
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from headrace.ir import FPGA, GPU, Container, Graph, Memlet, Return, Window, block_memlets, walk
from headrace.runtime.foreign import GPU_TARGETS
from headrace.transforms.core.base import Context, Refusal, Settings, Transformation


@dataclass(frozen=True)
class GPUOffload(Transformation):
    target: str | None = None
    exclude_copyin: tuple[str, ...] = ()
    exclude_copyout: tuple[str, ...] = ()

    candidates = Graph

    def _check_options(self) -> None:
        if self.target not in (None, *GPU_TARGETS):
            raise ValueError(f'target must be "cuda", "cuda-sim" or None, not {self.target!r}')
        for option in ("exclude_copyin", "exclude_copyout"):
            names = getattr(self, option)
            if type(names) is not tuple or not all(isinstance(x, str) for x in names):
                raise ValueError(f"{option} must be a list of names of arguments, not {names!r}")

    def __call__(self, graph: Graph, settings: Settings) -> Graph:
        if isinstance(graph.device, FPGA):
            raise Refusal("a graph cannot be for both a GPU and an FPGA")
        gpu = GPU(self.target, self.exclude_copyin, self.exclude_copyout)
        if problem := next(gpu.problems(graph.parameters), None):
            raise Refusal(problem)
        if problem := next(self._certain_losses(Context(graph, settings)), None):
            raise Refusal(problem)
        return replace(graph, device=gpu)

    def _certain_losses(self, context: Context) -> Iterator[str]:
        body = context.graph.body
        for name in self.exclude_copyin:
            uses = [x for x in block_memlets(body) if x.container == name]
            if uses and (_surely_reads(uses[0]) or not any(x.is_write for x in uses)):
                yield f"{name} is read before it is written, so it must be copied in"
        results = (x for node in walk(body) if isinstance(node, Return) for x in node.values)
        shown: list[Container] = [
            context.containers[x.container] for x in results if isinstance(x, Window)
        ]
        for name in self.exclude_copyout:
            if any(name in (x.name, *x.aliases) for x in shown):
                yield f"{name} is returned, so it must be copied back"


def _surely_reads(memlet: Memlet) -> bool:
    """A loop whose range depends on another's may be empty until the other has written."""
    symbols = {x.symbol for x in memlet.axes}
    ends = (end for x in memlet.axes for end in (x.start, x.stop))
    if memlet.is_dynamic or memlet.indices is None:
        return False
    is_rectangular = all(x is not None and symbols.isdisjoint(x.symbols) for x in ends)
    return is_rectangular and (not memlet.is_write or memlet.wcr is not None)
