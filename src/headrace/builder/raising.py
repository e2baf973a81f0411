"""Raises any state machine to structured statements, in which each state appears once.

A cycle becomes a loop, whose body is raised in turn, less the edges back to where it is entered.
What remains has no cycles. There a part with one way in stands in that edge's branch, and any other
follows the part that dominates it. Every jump notes its target in a variable, which is tested only
where several targets are possible. So a cycle with several entries is a loop that dispatches.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import networkx as nx

from headrace.builder.counting import Cycle
from headrace.builder.machine import END, ENTRY, Edge, Machine, edges_from
from headrace.builder.trees import assign, located, tree

Block = list[ast.stmt]
Part = frozenset[int]  # A state, or a cycle.
Raised = tuple[Block, set[int]]  # With the states that may be next when it falls off its end.

_ROOT: Part = frozenset()


def raise_machine(machine: Machine) -> Block:
    return _Level(machine, set(machine.edges), {ENTRY}).block()[0]


class _Level:
    """The body of one loop, which starts at one of `heads`; or the whole program."""

    def __init__(self, machine: Machine, states: set[int], heads: set[int]) -> None:
        self._machine, self._states, self._heads = machine, states, heads
        self._exits: set[int] = set()
        links = [
            (state, edge.target)
            for state, edge in edges_from(machine.edges, states)
            if self._is_ahead(edge.target)
        ]
        graph = nx.DiGraph(links)
        graph.add_nodes_from(states)
        self._graph = graph
        self._part = {x: Part(c) for c in nx.strongly_connected_components(graph) for x in c}
        between = [(self._part[x], self._part[y]) for x, y in links if y not in self._part[x]]
        self._ways_in = Counter(part for _, part in between)
        parts = nx.DiGraph([*between, *((_ROOT, self._part[x]) for x in heads)])
        dominators = nx.immediate_dominators(parts, _ROOT)
        self._dominated: dict[Part, list[Part]] = defaultdict(list)
        for part in list(nx.lexicographical_topological_sort(parts, key=sorted))[1:]:
            self._dominated[dominators[part]].append(part)

    def block(self) -> Raised:
        """The statements, and the states outside for which they `break`."""
        block, pending = self._sequence(self._dominated[_ROOT], self._heads)
        if leaving := pending - self._heads:
            block += [ast.Break()] if leaving == pending else [_if_next(leaving, [ast.Break()])]
        return _without_last_continue(block), self._exits | leaving

    def _is_ahead(self, state: int) -> bool:
        return state in self._states and state not in self._heads

    def _sequence(self, parts: list[Part], pending: set[int]) -> Raised:
        """`parts` and all that they dominate, of which one of `pending` is next."""
        block: Block = []
        stack = parts[::-1]
        while stack:
            part = stack.pop()
            entries = pending & part
            if entries != pending:
                inner, following = self._sequence([part], entries)
                block.append(_if_next(entries, inner))
                pending = (pending - entries) | following
                continue
            later, state = list(self._dominated[part]), min(part)
            if len(part) > 1 or self._graph.has_edge(state, state):
                inner, pending = self._loop(set(part), entries)
            else:
                inner, pending = self._state(state, later)
            block += inner
            stack += later[::-1]
        return block, pending

    def _state(self, state: int, later: list[Part]) -> Raised:
        """Takes out of `later` the parts that it places in its branches."""
        code, edges = self._machine.code.get(state), self._machine.edges[state]
        is_fork = sum(self._is_ahead(edge.target) for edge in edges) > 1

        def go(to: int) -> Raised:
            if to == END or not self._is_ahead(to):
                return self._leave(to), set()
            if not is_fork or self._ways_in[self._part[to]] > 1:
                return _fall_to(to)
            later.remove(self._part[to])
            return self._sequence([self._part[to]], {to})

        block, pending = _branches(edges, go)
        return [*(code.marker + code.body if code else ()), *block], pending

    def _leave(self, to: int) -> Block:
        if to not in self._heads and to != END:
            self._exits.add(to)
        jump = ast.Continue() if to in self._heads else ast.Break()
        return _fall_to(to)[0] + [jump] * (to != END)

    def _loop(self, states: set[int], heads: set[int]) -> Raised:
        count = Cycle(self._machine, min(heads), states).count() if len(heads) == 1 else None
        if count is None:
            body, exits = _Level(self._machine, states, heads).block()
            return [ast.While(ast.Constant(True), body, [])], exits
        inside = replace(self._machine, edges=self._machine.edges | count.inside)
        body, exits = _Level(inside, states, heads).block()
        after, pending = _branches(count.exits, _fall_to)
        return count.loop(min(heads), body, after), exits | pending


def _fall_to(state: int) -> Raised:
    return ([ast.Return(None)], set()) if state == END else (assign({"_next": state}), {state})


def _branches(edges: Sequence[Edge], go: Callable[[int], Raised]) -> Raised:
    block: Block = []
    pending: set[int] = set()
    for edge in reversed(edges):
        following, targets = go(edge.target)
        taken = assign(edge.assignments) + following
        block = [ast.If(edge.condition, taken, block)] if edge.condition else taken
        located(taken + block, edge.line)
        pending |= targets
    return block, pending


def _if_next(states: set[int], block: Block) -> ast.stmt:
    tests: list[ast.expr] = [
        ast.Compare(tree("_next"), [ast.Eq()], [tree(x)]) for x in sorted(states)
    ]
    return ast.If(ast.BoolOp(ast.Or(), tests) if len(tests) > 1 else tests[0], block, [])


def _without_last_continue(block: Block) -> Block:
    match block:
        case [*rest, ast.Continue()]:
            return rest
        case [*_, ast.If() as last]:
            last.body, last.orelse = map(_without_last_continue, (last.body, last.orelse))
    return block
