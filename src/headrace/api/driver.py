"""The road from a call of a Python function to a binary."""

import gc
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from headrace.api.options import Options
from headrace.api.sdfg import SDFG
from headrace.frontend import Specialization, Translation, translate
from headrace.ir import Region, effects, stem, validate
from headrace.runtime.binder import Manifest
from headrace.runtime.errors import INTERNAL_REMEDY, BadArgument, CompileError, internal_error
from headrace.runtime.probes import overlaps_itself
from headrace.targets import cpu
from headrace.transforms import pipelines
from headrace.transforms.base import Settings

# By the number of variants that a call has found and failed: each assumes less than the last.
_SPECIALIZATIONS = (
    Specialization(),
    *[Specialization(small_extents=False)] * 3,
    Specialization(small_extents=False, guards=False),
)
_VARIANTS_BEFORE_GLOBALS_VARY = 4
_RECURSION_LIMIT = 10_000


class Job:
    """The compilation of one call."""

    def __init__(
        self,
        function: Any,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        options: Options,
        misses: int = 0,
        variants: int = 0,
    ) -> None:
        self.function, self.rank = function, min(misses, len(_SPECIALIZATIONS) - 1)
        self.settings = Settings(cpu.machine(), options.strict, options.libraries)
        specialization = replace(
            _SPECIALIZATIONS[self.rank], global_floats=variants < _VARIANTS_BEFORE_GLOBALS_VARY
        )
        with self._reporting():
            self.translation = translate(function, args, keywords, options.strict, specialization)

    def sdfg(self) -> SDFG:
        return SDFG(self.translation.graph, self.settings)

    def program(self) -> cpu.Program:
        with self._reporting():
            graph = pipelines.run(pipelines.OPTIMIZE, self.translation.graph, self.settings)
            validate(graph)
            return cpu.emit(pipelines.run(cpu.LOWER, graph, self.settings), self.settings.strict)

    def build(self) -> tuple[bytes, Manifest]:
        program, translation = self.program(), self.translation
        manifest = Manifest(
            probes=translation.probes,
            written=_written(translation),
            overlapping=translation.overlapping,
            sites=program.sites,
            imports=program.imports,
            rank=self.rank,
        )
        return cpu.build(program), manifest

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turns the compiler's own failures into a `CompileError`."""
        limit, name = sys.getrecursionlimit(), self.function.__name__
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        collects = gc.isenabled()
        gc.disable()  # Its passes over a growing graph would make long functions compile slowly.
        try:
            yield
        except (CompileError, BadArgument):
            raise
        except RecursionError:
            message = f"cannot compile {name}: an expression is too long or too deeply nested"
            raise CompileError(f"{message}\nSplit it into several statements.") from None
        except Exception as error:
            if os.environ.get("HEADRACE_DEBUG"):
                raise
            raise CompileError(
                f"cannot compile {name}: {internal_error(error)}\n{INTERNAL_REMEDY}"
            ) from None
        finally:
            sys.setrecursionlimit(limit)
            if collects:
                gc.enable()


def _written(translation: Translation) -> list[int]:
    """The arguments that the program may write to."""
    graph = translation.graph
    written = effects(Region("", graph.body)).writes
    found = [k for k, parameter in enumerate(graph.parameters) if parameter.value.name in written]
    for k in found:
        if overlaps_itself(translation.arguments[k]):
            name = stem(graph.parameters[k].value.name)
            message = (
                f"{name} is written to, but its strides may give several positions one element"
            )
            raise BadArgument(ValueError(f"{message}; pass a copy"))
    return found
