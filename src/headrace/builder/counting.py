"""Recognizes the cycles of a state machine that count.

guard first:  guard -(i < N)-> body -(i = i + 1)-> guard
test last:    body -(i = i + 1)-> latch -(i < N)-> body
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from headrace.builder.algebra import Test, are_equal, is_multiple
from headrace.builder.machine import Edge, Edges, Machine, edges_from
from headrace.builder.sums import Terms, names_in, negated, split, terms_of, total
from headrace.builder.trees import assign, binary, call, located, target


@dataclass(frozen=True)
class Count:
    """`variable` goes from its present value by `step`, for as long as it is short of `bound`."""

    variable: str
    bound: Terms
    step: Terms
    sign: int  # Of the step.
    untaken: Terms | None  # If the test comes last: the part of the step that follows it.
    inside: Edges  # Those of the cycle, less the test and the final step.
    exits: list[Edge]  # Tried when the count ends.
    line: int

    def loop(self, number: int, body: list[ast.stmt], after: list[ast.stmt]) -> list[ast.stmt]:
        """`after` runs if the count ends, once the variable is as the edges would have left it."""
        first, stop = f"_first{number}", f"_stop{number}"
        farthest = "max" if self.sign > 0 else "min"
        step, bound = total(self.step), total(self.bound + (self.untaken or []))
        if self.untaken is not None:  # The body runs at least once.
            bound = call(farthest, binary(first, ast.Add, self.sign), bound)
        beyond = binary(stop, ast.Add, binary(binary(first, ast.Sub, stop), ast.Mod, step))
        final = binary(call(farthest, first, beyond), ast.Sub, total(self.untaken or []))
        after = assign({self.variable: final}) + after
        loop = ast.For(target(self.variable), call("range", first, stop, step), body, after)
        return located([*assign({first: self.variable}), *assign({stop: bound}), loop], self.line)


class Cycle:
    """States that all lead to each other, and are entered only at `head`."""

    def __init__(self, machine: Machine, head: int, states: set[int]) -> None:
        self.head, self.states = head, states
        self.code, self.edges, self.algebra = machine.code, machine.edges, machine.algebra
        self._inner = [x for _, x in edges_from(self.edges, states) if x.target in states]
        self._assigned = {name for edge in self._inner for name in edge.assignments}

    def count(self) -> Count | None:
        for state in self._testing_states():
            if (found := self._test_of(state)) is not None:
                for variable in sorted(self._assigned & names_in(found[0].gap)):
                    if count := self._count(variable, state, *found):
                        return count
        return None

    def _testing_states(self) -> Iterator[int]:
        if not self.code[self.head].body:
            yield self.head
        # With another way out, the bound might never have been computed, and computing it may fail.
        ends = {
            state
            for state, edge in edges_from(self.edges, self.states)
            if edge.target == self.head or edge.target not in self.states
        }
        if len(ends) == 1:
            yield from ends

    def _test_of(self, state: int) -> tuple[Test, Edge] | None:
        """When the cycle goes on from `state`, and by which edge."""
        edges = self.edges[state]
        staying = [edge for edge in edges if edge.target in self.states]
        if len(staying) != 1 or not (test := self.algebra.test(edges[0].condition)):
            return None
        if staying[0] is edges[0]:
            return test, staying[0]
        return (test.opposite, staying[0]) if len(edges) == 2 else None

    def _count(self, variable: str, state: int, test: Test, stay: Edge) -> Count | None:
        is_tested_last = state != self.head or bool(self.code[state].body)
        if is_tested_last and (stay.target != self.head or set(stay.assignments) - {variable}):
            return None
        (slope, others), moves = split(test.gap, variable), self._moves(variable)
        if slope not in (1, -1) or moves is None:
            return None
        bound, step = others if slope < 0 else negated(others), moves[self.head]
        changing = self._assigned.union(*(self.code[x].writes for x in self.states))
        added = (_change(edge, variable)[1] for edge in self._inner)
        if any(changing & names_in(terms) for terms in (bound, *added)):
            return None
        sign = self.algebra.is_positive(step) - self.algebra.is_positive(negated(step))
        if not sign or test.relation is ast.Eq or (test.relation is ast.Gt and sign == slope):
            return None
        if test.relation is ast.NotEq:
            last = bound if state == self.head else bound + negated(moves[state])
            if not self._lands_on(variable, last, step, sign):
                return None
        edges = self.edges | {state: [replace(stay, condition=None)]}
        inside: Edges = {x: [self._unstepped(e, variable) for e in edges[x]] for x in self.states}
        exits = [edge for edge in self.edges[state] if edge is not stay]
        if self.edges[state][0] is not stay:
            exits = [replace(exits[0], condition=None)]
        untaken = _change(stay, variable)[1] if is_tested_last else None
        return Count(variable, bound, step, sign, untaken, inside, exits, stay.line)

    def _moves(self, variable: str) -> dict[int, Terms] | None:
        """How far the variable has come from the head to each state, if all paths agree."""
        moves: dict[int, Terms] = {}
        pending = [(self.head, Terms())]
        while pending:
            state, before = pending.pop()
            for edge in (x for x in self.edges[state] if x.target in self.states):
                scale, added = _change(edge, variable)
                known = moves.get(edge.target)
                if scale != 1 or (known is not None and not are_equal(known, before + added)):
                    return None
                if known is None:
                    moves[edge.target] = before + added
                    pending += [(edge.target, before + added)] * (edge.target != self.head)
        return moves

    def _lands_on(self, variable: str, last: Terms, step: Terms, sign: int) -> bool:
        """Whether some round is sure to begin with the variable at `last`."""
        for state, edge in edges_from(self.edges, self.edges):
            if state in self.states or edge.target != self.head:
                continue
            if variable not in edge.assignments:
                return False
            way = last + negated(terms_of(edge.assignments[variable]))
            # The start and the condition speak of the symbols as they were before the edge.
            if names_in(way) & set(edge.assignments) or not is_multiple(way, step):
                return False
            ahead = terms_of(1) + (way if sign > 0 else negated(way))
            if not self.algebra.is_positive(ahead, self.algebra.test(edge.condition)):
                return False
        return True

    def _unstepped(self, edge: Edge, variable: str) -> Edge:
        others = {name: x for name, x in edge.assignments.items() if name != variable}
        return replace(edge, assignments=others) if edge.target == self.head else edge


def _change(edge: Edge, variable: str) -> tuple[int, Terms]:
    """By what the edge multiplies the variable, and what it then adds."""
    return split(terms_of(edge.assignments.get(variable, variable)), variable)
