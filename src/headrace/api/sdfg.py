"""The public handle on a graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NoReturn

from headrace.api import driver, queries, records
from headrace.api.call_forms import usual_form
from headrace.api.compiled import CompiledSDFG, RankedSDFG
from headrace.api.history import Step, as_step, step_for, transformation_for
from headrace.api.options import default_gpu
from headrace.api.replacing import replacement
from headrace.api.reporting import UserFramesOnly, compiling
from headrace.api.rewrites import Rewrite, instance_of, require_typed
from headrace.api.signature import Held, with_interface
from headrace.dialect.callees import GraphHandle
from headrace.ir import FPGA, GPU, Graph, Names, block_effects, clone, to_text, validate, walk
from headrace.ir.digest import graph_digest
from headrace.transforms.core.base import Refusal, Settings, Transformation, options_of
from headrace.transforms.core.matching import Match, candidates, label_now

if TYPE_CHECKING:
    from headrace.api.files import FileName
    from headrace.frontend import Translation
    from headrace.viz.viewer import View

_PIPELINES = {"simplify": driver.simplify, "optimize": driver.optimize}
_REPEATS_PER_NODE = 2

_Change = tuple[Graph, tuple[Step, ...]]  # A new graph, and the steps that led to it.


class SDFG(GraphHandle):
    """A program as a dataflow graph. `print` it to read it, and call it to run it."""

    __module__ = "headrace"

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        held: Held | None = None,
        history: Sequence[Step] = (),
    ) -> None:
        self._graph, self._settings, self._held = graph, settings, held or Held({}, {})
        self._history = tuple(history)
        self._earlier: tuple[_Change, ...] = ()
        self._compiled: tuple[Graph, CompiledSDFG] | None = None

    @property
    def name(self) -> str:
        return self._graph.name

    @property
    def _digest(self) -> str:
        """What tells compiled code that calls this handle whether it has changed."""
        return graph_digest(self._graph)

    @property
    def _targeted(self) -> Settings:
        """The settings, with the machine that the graph asks for."""
        device, machine = self._graph.device, self._settings.machine
        if isinstance(device, FPGA) and not machine.is_spatial:
            machine = driver.machine("hls")
        if isinstance(device, GPU) and not (
            machine.is_gpu and device.target in (None, machine.target)
        ):
            machine = driver.machine(device.target or default_gpu())
        return replace(self._settings, machine=machine)

    def __repr__(self) -> str:
        return to_text(self._graph)

    def __copy__(self) -> "SDFG":
        copied = SDFG(self._graph, self._settings, self._held, self._history)
        copied._earlier = self._earlier
        return copied

    def __deepcopy__(self, _: object) -> "SDFG":
        return self.__copy__()  # Graphs never change, so they can be shared.

    def __reduce__(self) -> NoReturn:
        raise TypeError("an SDFG cannot be pickled; use `save` and `SDFG.from_file`")

    def validate(self) -> None:
        """Raises ValueError, naming a node and its source line, if the graph is malformed."""
        validate(self._graph)

    def save(self, path: "FileName") -> None:
        """Writes the graph and its history as JSON, replacing the file in one step."""
        from headrace.api import files

        files.save(path, self._graph, self._settings, self._held, self._history)

    @staticmethod
    def from_file(path: "FileName") -> "SDFG":
        """Loads a saved graph without running any code. Raises ValueError for any other file."""
        from headrace.api import files

        return SDFG(*files.load(path))

    # Asking

    def states(self) -> list[queries.State]:
        """The states in program order, each with its nodes, edges and number of executions."""
        return queries.states(self._graph)

    def state(self, label: str) -> queries.State:
        return queries.state(self._graph, label)

    @property
    def arrays(self) -> dict[str, queries.Array]:
        return queries.arrays(self._graph)

    @property
    def free_symbols(self) -> frozenset[str]:
        """The symbols that a call infers from its arrays, or takes by keyword."""
        return queries.free_symbols(self._graph)

    # Showing

    def view(self, path: "FileName | None" = None, *, optimize: bool = True) -> None:
        """Shows the graph as it stands, optimized and lowered, or writes that as .html or .svg.

        With `optimize=False` it is lowered as it stands, which is what calling it runs.
        """
        self._view(optimize).present(path)

    def _repr_html_(self) -> str | None:
        """Without the `viz` extra, a notebook shows the text form."""
        return self._view(True)._repr_html_() if find_spec("pygraphviz") else None

    def _view(self, optimize: bool) -> "View":
        from headrace.viz import viewer

        stages = {"as it stands" if self._history else "as written": self._graph}
        self.validate()
        if optimize and not (self._history and self._history[-1].name == "optimize"):
            stages["optimized"] = self.__copy__().optimize()._graph
        program = driver.printed([*stages.values()][-1], self._targeted)
        return viewer.view(stages | {"lowered": program.graph}, program)

    # Running

    def compile(self) -> CompiledSDFG:
        """Builds the graph as it stands. Later changes to this handle do not affect the result."""
        if self._compiled is None or self._compiled[0] is not self._graph:
            kind = RankedSDFG if self._settings.ranks else CompiledSDFG
            self._compiled = self._graph, kind(self._compilation(), self._held)
        return self._compiled[1]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.compile()(*args, **kwargs)

    def source(self) -> str:
        """The C for the graph as it stands."""
        with UserFramesOnly():
            return self._compilation().code(usual_form(self._graph)).source

    def _compilation(self) -> driver.Compilation:
        return driver.as_it_stands(self._graph, self._targeted)

    # Rewriting

    def simplify(self) -> "SDFG":
        """Fuses states and removes dead code, in place."""
        return self._run("simplify")

    def optimize(self) -> "SDFG":
        """Applies the optimizer that `jit` uses, in place."""
        return self._run("optimize")

    def replace(self, old: Any, new: Any = None) -> "SDFG":
        """Renames a symbol or container, or sets a symbol. A dictionary replaces all at once."""
        step = replacement(old, new, self._held.defaults)

        def replaced() -> _Change:
            return step(self._graph, self._settings), (step_for(step, self.name),)

        return self._advance(*self._remembered([step], "replace", replaced))

    def matches(self, transformation: Rewrite) -> list[Match]:
        """The places where `transformation` applies."""
        return [x for x in self._candidates(transformation, None) if x.refusal is None]

    def refusals(self, transformation: Rewrite) -> list[Match]:
        """The places where it does not, each with its reason."""
        return [x for x in self._candidates(transformation, None) if x.refusal is not None]

    def apply(
        self, transformation: Rewrite, at: Match | queries.Node | str | None = None
    ) -> "SDFG":
        """Applies `transformation` at a match, a node or a label, by default at its first match."""
        if not isinstance(at, Match | queries.Node | str | None):
            raise TypeError(f"`at` must be one match, node or label, not {at!r}")
        at = label_now(at, self._graph) if isinstance(at, Match) else at
        label, made = at if isinstance(at, str | None) else at.label, instance_of(transformation)
        change = self._remembered([made], ("at", label), lambda: self._applied(made, label))
        return self._advance(*change)

    def _applied(self, transformation: Transformation, label: str | None) -> _Change:
        refused = []
        for match in self._candidates(transformation, label):
            if match._result is not None:
                require_typed(transformation, match._result)
                validate(match._result)
                return match._result, (step_for(transformation, match.label),)
            refused.append(f"\n  at {match.label} `{match.text}`: {match.refusal}")
        name = type(transformation).__name__
        if refused:
            raise Refusal(f"{name} does not apply{''.join(refused)}")
        others = ", ".join(x.label for x in self.matches(transformation)) if label else ""
        where = f" at {label!r}" if label else ""
        raise Refusal(
            f"{name} has no candidate{where}" + f"; it matches at {others}" * bool(others)
        )

    def apply_repeatedly(self, *transformations: Rewrite) -> int:
        """Applies them until none matches, as one change to undo. Gives how often it did."""
        made = [*map(instance_of, transformations)]
        graph, steps = self._remembered(made, "repeatedly", lambda: self._exhausted(made))
        if steps:
            self._advance(graph, steps)
        return len(steps)

    def _exhausted(self, transformations: Sequence[Transformation]) -> _Change:
        trial = SDFG(self._graph, self._settings)
        for _ in range(_REPEATS_PER_NODE * block_effects(self._graph.body).size + 8):
            found = (
                (x, y) for x in transformations for y in trial._candidates(x, None) if y._result
            )
            if (first := next(found, None)) is None:
                return trial._graph, trial._history
            trial._advance(*trial._applied(first[0], first[1].label))
        raise Refusal(f"{trial._history[-1].name} keeps matching its own result; apply it once")

    @property
    def history(self) -> tuple[Step, ...]:
        """What has been applied, oldest first. It is saved with the graph."""
        return self._history

    def undo(self) -> "SDFG":
        """Takes back the last change."""
        if not self._earlier:
            raise ValueError(f"nothing has changed {self.name} since it was made or loaded")
        self._graph, self._history = self._earlier[-1]
        self._earlier = self._earlier[:-1]
        return self

    def replay(self, history: Iterable[Step]) -> "SDFG":
        """Takes the steps of another graph's history: all of them, or if one is refused, none."""
        trial = SDFG(self._graph, self._settings)
        for number, step in enumerate(map(as_step, history), 1):
            try:
                if step.name in _PIPELINES:
                    trial._run(step.name)
                else:
                    made = transformation_for(step)
                    trial.apply(made, None if made.candidates is Graph else step.at)
            except Refusal as refusal:
                raise Refusal(f"step {number} of the history: {refusal}") from None
        return self._advance(trial._graph, trial._history)

    def _bound_to(self, instance: Any) -> "SDFG":
        """The graph of a method, which then takes no `self`."""
        first, *others = (interface := self._graph.interface).positional
        graph = replace(self._graph, interface=replace(interface, positional=tuple(others)))
        held = self._held._replace(defaults={**self._held.defaults, first: instance})
        return SDFG(graph, self._settings, held)

    def _candidates(self, transformation: Rewrite, at: str | None) -> Iterable[Match]:
        return candidates(self._graph, instance_of(transformation), self._settings, at)

    def _run(self, pipeline: str) -> "SDFG":
        settings = replace(self._targeted, notes=[])
        graph = driver.rewritten(_PIPELINES[pipeline], self._graph, settings)
        return self._advance(graph, (Step(pipeline, {}, None),))

    def _remembered(
        self, transformations: Iterable[Transformation], how: object, change: Callable[[], _Change]
    ) -> _Change:
        """The cache keeps it, unless a user's own transformation has a part in it."""
        described = [(type(x), options_of(x)) for x in transformations]
        key = records.graph_key(self._graph, self._settings, described, how)
        return records.remembered(key, change, [*walk(self._graph.body)])

    def _advance(self, graph: Graph, steps: tuple[Step, ...]) -> "SDFG":
        self._earlier += ((self._graph, self._history),)
        self._graph, self._history = graph, self._history + steps
        return self


def from_translation(translation: "Translation", settings: Settings, simplify: bool) -> SDFG:
    graph, held = with_interface(translation)
    graph = driver.rewritten(driver.simplify, graph, settings) if simplify else graph
    with compiling(graph.name):
        # The front end's trials leave gaps in the numbers of the names, which users have to type.
        body = clone(graph.body, Names(replace(graph, body=())), {})
    return SDFG(replace(graph, body=body), settings, held)
