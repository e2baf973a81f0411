"""`Operator`: a list of equations, compiled and run."""

import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from headrace.analysis.operations import count_operations
from headrace.api import driver, ranks, records
from headrace.api.compiled import CompiledSDFG
from headrace.api.options import parse_options
from headrace.api.reporting import compiling
from headrace.api.sdfg import SDFG
from headrace.expr import Symbol
from headrace.fd import arguments, running
from headrace.fd.dimensions import checked_name
from headrace.fd.equations import Eq
from headrace.fd.inputs import STEPS_DONE, Inputs
from headrace.fd.keys import lowering_key
from headrace.fd.liberties import Arithmetic, Liberties
from headrace.fd.memory import Memory
from headrace.fd.running import Summary
from headrace.fd.sparse import Injection, Interpolation
from headrace.ir import Graph, Loop, stem
from headrace.transforms.core.base import Settings

if TYPE_CHECKING:
    from headrace.fd.statements import Equation
    from headrace.viz.explanation import Explanation
    from headrace.viz.profile import Profile
    from headrace.viz.stages import Stages

_STEPS_TO_TUNE = 32  # Enough for time tiles to show what they save.


class Operator:
    """`subs` compiles values in for symbols. `strict` keeps the arithmetic as written.

    With `tune`, the first run times a few schedules on copies of the fields, and keeps the fastest.
    """

    def __init__(
        self,
        expressions: Any,
        *,
        subs: Mapping[Any, Any] | None = None,
        name: str = "Kernel",
        target: str | None = None,
        strict: bool = False,
        tune: bool = False,
    ) -> None:
        options = parse_options(target, strict, None)
        self.name, self._strict, self._target = checked_name(name), options.strict, options.target
        self._tunes = bool(tune)
        self._equations = list(_flattened(expressions))
        self._substitutions = {x: _exact(value) for x, value in (subs or {}).items()}
        if others := [x for x in self._substitutions if not isinstance(x, sympy.Symbol)]:
            raise TypeError(f"subs gives values to symbols, not to {others[0]!r}")
        self._build()

    def _build(self) -> None:
        self._variants: dict[tuple[frozenset[str], bool], _Variant] = {}
        self._usual = self._variant(frozenset())
        self._team = getattr(self._usual.inputs.ranks(), "team", None)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is built anew, for the machine that it lands on."""
        return {
            key: x for key, x in vars(self).items() if key not in ("_variants", "_usual", "_team")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build()

    def _retarget(self, target: str) -> None:
        if target != self._target:
            self._target = target
            self._build()

    def _variant(self, overridden: frozenset[str], is_strict: bool = False) -> "_Variant":
        if (key := (overridden, is_strict or self._strict)) not in self._variants:
            self._variants[key] = _Variant(self, *key)
        return self._variants[key]

    def apply(self, **keywords: Any) -> Summary:
        """Runs it. A keyword replaces, for this run, the field, number or bound of that name."""
        if not self._team:
            return self._apply(keywords)
        with self._team.together(lambda: ranks.described(f"{self.name}.apply", (), keywords)):
            return self._apply(keywords)

    def _apply(self, keywords: Mapping[str, Any]) -> Summary:
        given = arguments.flattened(keywords, self._usual.inputs)
        overridden = arguments.compiled_in(given, self._usual.inputs)
        shows_progress = "time_m" in self._usual.inputs.parameters and running.is_watched()
        shows_progress &= not self._team
        overridden |= {STEPS_DONE} if shows_progress else set()
        variant = self._variant(overridden)
        values = arguments.arguments(given, variant.inputs)
        if shows_progress:
            values[STEPS_DONE] = np.zeros(1, np.int64)
        steps = values["time_M"] - values["time_m"] + 1 if "time_m" in values else 0

        def run(arithmetic: Arithmetic) -> float:
            nonlocal variant
            variant = self._variant(overridden, arithmetic is Arithmetic.STRICT)
            if variant.awaits_tuning:
                variant.tune(_on_host(values))
            program = variant.compiled(flushes=arithmetic is Arithmetic.FLUSHED)
            return self._timed(program, dict(values), steps * variant.time_loops)

        if variant.liberties:
            points = variant.totals(values)[0]
            seconds = variant.liberties.run(values, steps, points, variant.is_on_cpu, run)
        else:
            seconds = run(Arithmetic.STRICT)
        return Summary(seconds, *variant.totals(values))

    def _timed(self, program: CompiledSDFG, values: dict[str, Any], steps: int) -> float:
        fields = {name: x for name, x in values.items() if isinstance(x, Memory)}
        with ExitStack() as stack:
            if (done := values.get(STEPS_DONE)) is not None:
                done[0] = 0
                stack.enter_context(running.progress(self.name, steps, done))
            values |= {k: stack.enter_context(x.used_on(self._target)) for k, x in fields.items()}
            if self._team:
                parts = [(values[k], x.boxes()) for k, x in fields.items() if x.parts]
                stack.enter_context(self._team.holding(parts, keeps_results=False))
            start = time.perf_counter()
            program(**values)
            return time.perf_counter() - start

    __call__ = apply

    @property
    def sdfg(self) -> SDFG:
        """The graph that `apply` runs. Transformations applied to it change the operator."""
        return self._usual.sdfg

    @property
    def ccode(self) -> str:
        return self.sdfg.source()

    def explain(self, **keywords: Any) -> "Explanation":
        """How each equation runs. With the keywords of `apply`, it tells that run's traffic."""
        from headrace.viz.explanation import explained

        stages = self._stages(keywords) if keywords else self._usual.stages(None)
        with compiling(self.name):
            return explained(stages, whole_functions=False)

    def profile(self, **keywords: Any) -> "Profile":
        """Times each nest of the run that `apply` would make, on copies of the fields."""
        from headrace.api.profiling import profile

        return profile(self._stages(keywords))

    def _stages(self, keywords: Mapping[str, Any]) -> "Stages":
        given = arguments.flattened(keywords, self._usual.inputs)
        variant = self._variant(arguments.compiled_in(given, self._usual.inputs))
        return variant.stages(_on_host(arguments.arguments(given, variant.inputs)))

    def __str__(self) -> str:
        return self.ccode

    def __repr__(self) -> str:
        return f"<operator {self.name} of {len(self._equations)} equations>"


class _Variant:
    """The operator for runs that override these names."""

    def __init__(self, operator: Operator, overridden: frozenset[str], is_strict: bool) -> None:
        graph, self.inputs = _as_graph(operator, overridden)
        self._written = graph
        self.time_loops = sum(
            isinstance(x, Loop) and stem(x.symbol.name) == "time" for x in graph.body
        )
        settings = Settings(driver.machine(operator._target), is_strict)
        settings.ranks = self.inputs.ranks()
        if settings.ranks:
            ranks.require_cpu(operator._target)
        graph = driver.rewritten(optimize, replace(graph, is_relaxed=not is_strict), settings)
        with compiling(operator.name):
            self.operations = count_operations(graph)
        self.sdfg, self.awaits_tuning = (
            SDFG(graph, settings),
            operator._tunes and not settings.ranks,
        )
        self.liberties = None if is_strict else Liberties(graph, self.inputs)
        self._flushing: tuple[Settings, SDFG] | None = None

    @property
    def is_on_cpu(self) -> bool:
        machine = self.sdfg._targeted.machine
        return not (machine.is_gpu or machine.is_spatial)

    def compiled(self, flushes: bool) -> CompiledSDFG:
        if not flushes:
            return self.sdfg.compile()
        graph, settings = self.sdfg._graph, self.sdfg._settings
        if not (
            self._flushing and self._flushing[0] is settings and self._flushing[1]._graph is graph
        ):
            self._flushing = settings, SDFG(graph, replace(settings, flushes_denormals=True))
        return self._flushing[1].compile()

    def totals(self, values: Mapping[str, Any]) -> tuple[int, int]:
        """The points that a run updates, and its operations."""
        parameters = self.inputs.parameters.items()
        return self.operations.totals(
            {x: values[k] for k, x in parameters if isinstance(x, Symbol)}
        )

    def stages(self, values: Mapping[str, Any] | None) -> "Stages":
        stages = self.sdfg._compilation().stages(None if values is None else self._in_order(values))
        return replace(stages, written=self._written, optimized=self.sdfg._graph)

    def _in_order(self, values: Mapping[str, Any]) -> list[Any]:
        graph = self.sdfg._graph
        return [values.get(graph.interface.place_of(x.name).argument) for x in graph.parameters]

    def tune(self, values: Mapping[str, Any]) -> None:
        from headrace.api import tuning

        if "time_m" in values:
            last = min(values["time_M"], values["time_m"] + _STEPS_TO_TUNE - 1)
            values = {**values, "time_M": last}
        sdfg, self.awaits_tuning = self.sdfg, False
        try:
            if best := tuning.fastest(sdfg._compilation(), self._in_order(values)):
                sdfg._settings, sdfg._compiled = best, None
        except tuning.Unrepeatable as reason:
            warnings.warn(str(reason), stacklevel=3)


def _as_graph(operator: Operator, overridden: frozenset[str]) -> tuple[Graph, Inputs]:
    given = operator.name, operator._equations, operator._substitutions, overridden

    def lower() -> tuple[Graph, Inputs]:
        from headrace.fd.graph import lowered

        return lowered(*given)

    key, shared = lowering_key(*given)
    return records.remembered(key, lower, shared)


def optimize(graph: Graph, settings: Settings) -> Graph:
    """The driver's first stage, for an operator."""
    from headrace.fd.pipeline import LEAN
    from headrace.transforms import pipelines

    return pipelines.run(LEAN, graph, settings)


def _on_host(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x.padded if isinstance(x, Memory) else x for name, x in values.items()}


def _flattened(given: Any) -> Iterator["Equation"]:
    if isinstance(given, Eq):
        yield from given.components()
    elif isinstance(given, Injection | Interpolation):
        yield given
    elif isinstance(given, Iterable) and not isinstance(given, str | sympy.Basic):
        for item in given:
            yield from _flattened(item)
    else:
        raise TypeError(f"an operator takes equations made with fd.Eq or fd.Inc, not {given!r}")


def _exact(value: Any) -> Any:
    """SymPy would keep a single-precision number in few digits, and compute with those."""
    if isinstance(value, float | np.floating):
        return sympy.Float(float(value), 17)
    return sympy.sympify(value, strict=True)
