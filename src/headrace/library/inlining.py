"""Puts the body of one graph inside another, on that one's windows."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from headrace.analysis import Dependences
from headrace.analysis.footprints import index_range
from headrace.expr import Expr, Symbol, all_of, any_of, at_most, cast, equal, less
from headrace.ir import (
    Alloc,
    Bind,
    Block,
    Call,
    Callback,
    Check,
    Container,
    Graph,
    Leave,
    Let,
    Native,
    Node,
    Pop,
    Region,
    Return,
    Source,
    State,
    Storage,
    Tasklet,
    View,
    Window,
    block_effects,
    declared_name,
    effects,
    nest,
    rewrite_field,
    walk,
)
from headrace.ir.edit import redirect, rename, renaming, splice
from headrace.library.expansions import Surroundings, Unsuitable
from headrace.runtime.overlap import require_apart
from headrace.runtime.probes import qualified_name

Operand = Window | Expr


def inline(
    graph: Graph,
    given: Mapping[str, Operand],
    results: Sequence[Window],
    source: Source,
    at: Surroundings,
) -> Block:
    """Runs `graph` on the operands `given` by name, and stores what it returns in `results`."""
    if problem := misfit(graph, given):
        raise Unsuitable(problem)
    return _Inliner(graph, source, at).run(given, results)


def misfit(graph: Graph, given: Mapping[str, Operand]) -> str | None:
    """Why `graph` cannot run on these operands, whatever their sizes."""
    if graph.persistent:
        return (
            f"{graph.name} keeps {graph.persistent[0].name} between calls, so it cannot be nested"
        )
    for wanted in graph.inputs:
        operand, where = given.get(wanted.name), f"{wanted.name} of {graph.name}"
        if operand is None:
            return f"nothing is given for {where}"
        rank = len(operand.shape) if isinstance(operand, Window) else 0
        if isinstance(wanted, Symbol):
            if rank:
                return f"{where} must be a number, not an array"
        elif not isinstance(operand, Window):
            return f"{where} must be an array, not a number"
        elif operand.type is not wanted.type:
            return f"{where} must be an array of {wanted.type}, not of {operand.type}"
        elif rank != len(wanted.shape):
            return f"{where} must have {len(wanted.shape)} dimensions, not {rank}"
    return None


class _Inliner:
    def __init__(self, graph: Graph, source: Source, at: Surroundings) -> None:
        self.graph, self.source, self.at = graph, source, at
        self.before: list[Node] = []
        self.after: list[Node] = []
        self.written = block_effects(graph.body).writes
        self.addressed = {name for node in walk(graph.body) for name in _addressed(node)}
        self.label = at.names.fresh(f"{graph.name.strip('<>')}_end")

    def run(self, given: Mapping[str, Operand], results: Sequence[Window]) -> Block:
        graph, names = self.graph, self.at.names
        values = {x: self.number(x, given[x.name]) for x in graph.inputs if isinstance(x, Symbol)}
        rewrite, results = renaming({}, values), [self.fixed(x) for x in results]
        arrays: dict[Container, Window] = {}
        for parameter in graph.arguments:
            window = given[parameter.name]
            assert isinstance(window, Window)
            arrays[rewrite_field(parameter, rewrite)] = self.fixed(window)
        for parameter, window in arrays.items():
            self.before += self.same_shape(parameter.name, window.shape, parameter.shape)
        for symbol in graph.symbols:
            if any(symbol in extent.symbols for x in graph.arguments for extent in x.shape):
                message = f"the shapes give no valid value to the symbol {symbol} of {graph.name}"
                self.before += self.require(at_most(0, values[symbol]), _literal(message))
        for guard in graph.guards:
            message = f"{graph.name} was made on the assumption `{guard}`, which fails here"
            self.before += self.require(rewrite(guard), _literal(message))
        self.keep_apart(arrays, results)
        windows = {f"%{x.name}": self.laid_out(x, window) for x, window in arrays.items()}
        # Parameters go by placeholders meanwhile, so that no name of the caller is taken for one.
        renamed = {x: names.fresh(x) for x in filter(None, map(declared_name, walk(graph.body)))}
        renamed |= {x.name: f"%{x.name}" for x in arrays}
        self.addressed = {renamed[name] for name in self.addressed}
        body = rename(graph.body, renamed, values)
        windows |= self.built_in_place(body, results)
        body = splice(body, lambda node: self.adapted(node, windows, results))
        return *self.before, *self.leavable(redirect(body, windows)), *self.after

    def leavable(self, body: Block) -> Block:
        """`body`, in a region only if it returns early."""
        if body and isinstance(body[-1], Leave):
            body = body[:-1]
        if any(self.label in effects(node).exits for node in body):
            return (Region(self.label, body, source=self.source),)
        return body

    # Operands

    def number(self, symbol: Symbol, operand: Operand) -> Expr:
        value = operand.first if isinstance(operand, Window) else operand
        return self.named(cast(value, symbol.type), symbol.name)

    def named(self, value: Expr, name: str = "t") -> Expr:
        """`value` as it is on entry, whatever the graph goes on to write."""
        if not (value.loads or value.may_overflow):
            return value
        symbol = self.at.names.symbol(name, value.type)
        self.before.append(Let(symbol, value, source=self.source))
        return symbol

    def fixed(self, window: Window) -> Window:
        parts = window.first.operands, window.steps, window.shape
        first, steps, shape = rewrite_field(parts, self.named)
        return Window(self.at.containers[window.container].at(*first), steps, shape)

    def require(self, condition: Expr, message: str, *values: Expr) -> Block:
        if self.at.facts.proves(condition):
            return ()
        return (Check(condition, "builtins:ValueError", message, values, source=self.source),)

    def same_shape(self, name: str, shape: Sequence[Expr], wanted: Sequence[Expr]) -> Block:
        slots = ", ".join(["{}"] * len(shape))
        where = _literal(f"{name} of {self.graph.name}")
        message = f"{where} must have the shape [{slots}], not [{slots}]"
        return self.require(all_of(map(equal, shape, wanted)), message, *wanted, *shape)

    def keep_apart(self, arrays: Mapping[Container, Window], results: Sequence[Window]) -> None:
        """Raises at run time if operands overlap in a way that the graph was not made for."""
        operands = [(x.name, x.aliases, w, x.name in self.written) for x, w in arrays.items()]
        operands += (("the result", frozenset(), window, True) for window in results)
        dependences = Dependences(self.at.facts, self.at.containers)
        for (name, _, x, writes), (other, aliases, y, also) in itertools.combinations(operands, 2):
            meetings = dependences.between([x.memlet(writes)], [y.memlet(also)])
            if name in aliases or next(meetings, None) is None:
                continue
            message = (
                f"{name} and {other} of {self.graph.name} overlap, and one is written to; "
                "pass a copy"
            )
            if x.container == y.container and (apart := _apart(x, y)) is not None:
                self.before += self.require(apart, _literal(message))
            elif self.at.is_in_map:
                raise Unsuitable(message.replace(" overlap,", " may overlap,"))
            else:  # Only their addresses can tell.
                test = ["call", qualified_name(require_apart), ["literal", message]]
                template = [*test, ["value", 0, "r"], ["value", 1, "r"]]
                self.before.append(Callback((x, y), (), template, source=self.source))

    def same_strides(self, container: Container, window: Window) -> Expr:
        actual = window.strides(self.at.containers[window.container])
        axes = zip(actual, container.strides, window.shape, strict=True)
        return all_of(any_of([equal(x, y), at_most(extent, 1)]) for x, y, extent in axes)

    def laid_out(self, parameter: Container, window: Window) -> Window:
        """`window`, or a dense copy of it where the graph computes addresses as if it were one."""
        fits, name = self.same_strides(parameter, window), parameter.name
        if name not in self.addressed or self.at.facts.proves(fits):
            return window
        is_written = name in self.written
        is_shared = parameter.aliases or any(name in x.aliases for x in self.graph.arguments)
        # A copy would hide the writes of other iterations, or those through another name.
        if parameter.given_strides or is_shared or (is_written and self.at.is_in_map):
            message = f"{name} of {self.graph.name} has other strides than it needs; pass a copy"
            self.before += self.require(fits, _literal(message))
            return window
        dense = replace(parameter, name=self.at.names.fresh(name), storage=Storage.HEAP)
        self.before += (Alloc(dense, source=self.source), *self.copy(window, dense.whole))
        if is_written:
            self.after += self.copy(dense.whole, window)
        return dense.whole

    def copy(self, origin: Window, target: Window) -> Block:
        indices = self.at.names.indices(len(target.shape))
        move = Tasklet(target.at(*indices), origin.at(*indices), source=self.source)
        return nest(indices, target.shape, [move], self.source)

    # The body

    def built_in_place(self, body: Block, results: Sequence[Window]) -> dict[str, Window]:
        """The transients that are returned whole, each with the result that can take its place."""
        returns = [node for node in walk(body) if isinstance(node, Return)]
        transients = {x.container.whole: x.container for x in body if isinstance(x, Alloc)}
        return {
            container.name: result
            for value, result in zip(
                returns[0].values if len(returns) == 1 else (), results, strict=False
            )
            if isinstance(value, Window)
            and (container := transients.get(value))
            and (container.shape, container.type) == (result.shape, result.type)
            and container.name not in self.addressed
        }

    def adapted(
        self, node: Node, windows: Mapping[str, Window], results: Sequence[Window]
    ) -> Block:
        match node:
            case State():
                return ()
            case Alloc() if node.container.name in windows:
                return ()
            case View():
                aliases = (self.owners(name, windows) for name in node.container.aliases)
                container = replace(node.container, aliases=frozenset().union(*aliases))
                return (replace(node, container=container),)
            case Return():
                if len(node.values) < len(results):
                    raise Unsuitable(f"{self.graph.name} does not return {len(results)} values")
                pairs = zip(node.values, results, strict=False)
                stores = (x for pair in pairs for x in self.store(*pair, windows))
                return *stores, Leave(self.label, source=node.source)
        return (node,)

    def owners(self, name: str, windows: Mapping[str, Window]) -> frozenset[str]:
        """The containers that hold the memory of `name` once the graph is inlined."""
        owner = windows[name].container if name in windows else name
        known = self.at.containers.get(owner) if name in windows else None
        return frozenset({owner, *(known.aliases if known else ())})

    def store(self, value: Operand, result: Window, windows: Mapping[str, Window]) -> Block:
        shape = value.shape if isinstance(value, Window) else ()
        if (value.type, len(shape)) != (result.type, len(result.shape)):
            raise Unsuitable(
                f"{self.graph.name} returns {value.type} in {len(shape)} dimensions, "
                f"not {result.type} in {len(result.shape)}"
            )
        if not isinstance(value, Window):
            return (Tasklet(result.first, value, source=self.source),)
        if windows.get(value.container) is result:
            return ()
        return *self.same_shape("the result", shape, result.shape), *self.copy(value, result)


def _addressed(node: Node) -> Iterator[str]:
    """The containers whose layout in memory `node` relies on."""
    if isinstance(node, View | Bind):
        yield node.first.container
    elif isinstance(node, Native | Call | Pop):
        yield from (x.container for x in node.inputs + node.outputs if isinstance(x, Window))


def _apart(first: Window, second: Window) -> Expr | None:
    """Whether the boxes around two windows on one container miss each other, if they have any."""
    one, other = first.memlet(False), second.memlet(False)
    apart = any_of(at_most(extent, 0) for extent in first.shape + second.shape)
    for x, y in zip(one.indices or (), other.indices or (), strict=True):
        assert x is not None and y is not None
        (x_low, x_high), (y_low, y_high) = index_range(x, one.axes), index_range(y, other.axes)
        if x_low is None or x_high is None or y_low is None or y_high is None:
            return None
        apart = any_of([apart, less(x_high, y_low), less(y_high, x_low)])
    return apart


def _literal(message: str) -> str:
    return message.replace("{", "{{").replace("}", "}}")
