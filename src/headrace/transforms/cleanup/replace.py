"""Renames symbols and containers, and gives symbols values, all at once.

    sdfg f(a: float64[N]):                            sdfg f(b: float64[2 * i]):
      map i in 0:N: a[i] = 0     a: b, N: 2 * i  ->     map i.2 in 0:2 * i: b[i.2] = 0

A loop variable or `Let` whose name is wanted gets another, so that nothing is captured.
"""

import keyword
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from headrace.analysis import Facts
from headrace.expr import (
    FALSE,
    INDEX,
    TRUE,
    Expr,
    Symbol,
    at_most,
    cast,
    floor_divide,
    index,
    product,
    remainder,
    value_of,
)
from headrace.ir import (
    Container,
    Graph,
    Interface,
    Names,
    Place,
    containers,
    declared_name,
    rewrite_field,
    walk,
)
from headrace.ir.edit import rename, renamed_container, renaming
from headrace.transforms.core.base import Refusal, Settings, Transformation

Formula = int | str | tuple[Any, ...]  # A number, a symbol's name, or an operator and two formulas.

_OPERATORS = {"add": Expr.__add__, "sub": Expr.__sub__, "mul": Expr.__mul__}
_DIVISIONS = {"floordiv": floor_divide, "mod": remainder}
_HIGHEST_POWER = 8


@dataclass(frozen=True)
class Replace(Transformation):
    """The names in `values` are those that hold afterwards."""

    names: tuple[tuple[str, str], ...] = ()
    values: tuple[tuple[str, Formula], ...] = ()
    optional: tuple[str, ...] = ()  # The arguments that have defaults, and so keep their keywords.

    candidates = Graph

    def _check_options(self) -> None:
        for _, new in self.names:
            if not (isinstance(new, str) and new.isidentifier()) or keyword.iskeyword(new):
                raise ValueError(f"a new name must be an identifier, not {new!r}")
        olds = [old for old, _ in (*self.names, *self.values)]
        if len(set(olds)) < len(olds):
            raise ValueError(f"{max(olds, key=olds.count)} is replaced twice")

    def __call__(self, graph: Graph, settings: Settings) -> Graph:
        renamed, formulas = dict(self.names), dict(self.values)
        local = list(filter(None, map(declared_name, walk(graph.body))))
        inputs = {x.name: x for x in graph.inputs}
        for old in (*renamed, *formulas):
            if old not in inputs and old not in local:
                raise Refusal(f"{graph.name} has no symbol or container {old!r}")
        kept = [
            x for x in dict.fromkeys((*inputs, *containers(graph), *renamed)) if x not in formulas
        ]
        final = [renamed.get(old, old) for old in kept]
        for old, new in self.names:
            if final.count(new) > 1:
                raise Refusal(f"{old} cannot be renamed to {new}, because that name is taken")
        named = {new: inputs.get(old) for old, new in zip(kept, final, strict=True)}
        added: dict[str, Symbol] = {}
        values = dict(_setting(old, inputs.get(old), x, named, added) for old, x in self.values)
        fresh = Names(graph)
        renamed |= {
            x: fresh.fresh(x)
            for x in local
            if x not in renamed and x in (*renamed.values(), *added)
        }
        rewrite = renaming(renamed, values)

        def remaining(old: tuple[Any, ...]) -> tuple[Any, ...]:
            new = rewrite_field(tuple(x for x in old if x.name not in formulas), rewrite)
            return tuple(
                renamed_container(x, renamed) if isinstance(x, Container) else x for x in new
            )

        result = replace(
            graph,
            parameters=remaining(graph.parameters),
            guards=(),
            body=rename(graph.body, renamed, values),
            symbols=(*remaining(graph.symbols), *added.values()),
            persistent=remaining(graph.persistent),
            interface=self._interface(graph, values, list(added)),
            device=graph.device and graph.device.renamed(renamed),
        )
        sizes = {x for array in graph.arguments for extent in array.shape for x in extent.symbols}
        assumed = [at_most(0, x) for x in graph.symbols if x in sizes and x in values]
        assumed += (
            at_most(0, x) for a in graph.arguments for x in a.shape if values.keys() & x.symbols
        )
        return _guarded(result, {x: rewrite(x) for x in (*assumed, *graph.guards)})

    def _interface(
        self, graph: Graph, values: Mapping[Symbol, Expr], added: list[str]
    ) -> Interface:
        """An argument is renamed with its parameter. One that is set to a number must equal it."""
        old, renamed = graph.interface, dict(self.names)
        places = {x: old.place_of(x.name) for x in graph.parameters + graph.symbols}
        constants = dict(old.constants)
        for symbol, value in values.items():
            place = places.pop(symbol)
            if value_of(value) is not None and place.argument not in self.optional:
                constants[place] = repr(value_of(value))
        used = dict.fromkeys(place.argument for place in (*places.values(), *constants))
        moved = {
            x.name: renamed[x.name]
            for x, place in places.items()
            if x.name in renamed and place == Place(x.name) and x.name not in self.optional
        }
        arguments = [*(moved.get(name, name) for name in used), *added]
        if len(set(arguments)) < len(arguments):
            raise Refusal(f"{max(arguments, key=arguments.count)} would name two arguments")
        return Interface(
            tuple(moved.get(name, name) for name in old.positional if name in used),
            {
                renamed.get(x.name, x.name): Place(moved[x.name]) if x.name in moved else place
                for x, place in places.items()
            },
            constants,
        )


def _setting(
    name: str,
    symbol: Container | Symbol | None,
    formula: Formula,
    named: Mapping[str, Container | Symbol | None],
    added: dict[str, Symbol],
) -> tuple[Symbol, Expr]:
    """The symbol and its value. Symbols that the graph lacks go into `added`."""

    def parsed(part: Formula) -> Expr:
        match part:
            case int() if INDEX.limits[0] <= part <= INDEX.limits[1]:
                return index(int(part))
            case str() if part not in named:
                return added.setdefault(part, Symbol(part))
            case str():
                if not (isinstance(found := named[part], Symbol) and found.type.is_integer):
                    raise Refusal(f"the name {part} is taken, and not by an integer symbol")
                return cast(Symbol(part, found.type), INDEX)
            case (str(sign), left, right) if sign in _OPERATORS:
                return _OPERATORS[sign](parsed(left), parsed(right))
            case (str(sign), left, right) if sign in _DIVISIONS and right != 0:
                return _DIVISIONS[sign](parsed(left), parsed(right))
            case ("pow", base, int(power)) if 0 <= power <= _HIGHEST_POWER:
                return product([parsed(base)] * power)
        raise Refusal(f"the value of {name} must be an integer of 64 bits, and {part} is none")

    if not (isinstance(symbol, Symbol) and symbol.type.is_integer):
        raise Refusal(f"{name} is no integer that a call determines, so it can only be renamed")
    value, (low, high) = parsed(formula), symbol.type.limits
    if (constant := value_of(value)) is not None and not low <= constant <= high:
        raise Refusal(f"{name} is {symbol.type.dtype}, which cannot hold {constant}")
    return symbol, cast(value, symbol.type)


def _guarded(graph: Graph, guards: Mapping[Expr, Expr]) -> Graph:
    """The graph with the new `guards`, each of which is listed under what it was."""
    facts, kept = Facts.on_entry(graph), []
    for old, new in guards.items():
        known = facts.decide(new)
        if known is False or new is FALSE:
            raise Refusal(
                f"{graph.name} was made on the assumption `{old}`, which this contradicts"
            )
        if known is None or new is old:
            kept.append(new)
        facts.assume(new)
    return replace(graph, guards=tuple(x for x in kept if x is not TRUE))
