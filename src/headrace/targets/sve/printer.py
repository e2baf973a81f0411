"""Vector loops: each turn takes the lanes that `whilelt` gives, and branches become predicates.

A scope is a run of code with one predicate. Its code runs only while some lane is active, so that
scalars in it may be computed as they stand.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from headrace.expr import Expr, Load, Op, Symbol, neutral, resolved
from headrace.ir import Block, Graph, Node, computed, effects, nodes, stem, walk
from headrace.targets.c.printer import scalar_value, stored_type
from headrace.targets.host.printer import HostFunction, HostUnit
from headrace.targets.sve.expressions import VectorExpressions
from headrace.targets.sve.lanes import Lanes
from headrace.targets.sve.operations import REDUCTIONS
from headrace.targets.sve.registers import Registers
from headrace.transforms.core.base import Settings


class SveUnit(HostUnit):
    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__(graph, settings)
        self.headers["sve.h"] = None
        self.stateless_headers.add("sve.h")

    def function(self, is_entry: bool = False) -> "SveFunction":
        return SveFunction(self, is_entry)


class SveFunction(HostFunction):
    unit: SveUnit
    _vector_loop: "_VectorLoop | None" = None

    def block(self, block: Block) -> None:
        (self._vector_loop.block if self._vector_loop else super().block)(block)

    def _vectors(self, node: nodes.Map) -> None:
        self._vector_loop = _VectorLoop(self, Lanes(node, self.unit.containers))
        self._vector_loop.whole()
        self._vector_loop = None


@dataclass
class _Scope:
    predicate: str
    region: str | None = None  # The label of the region that it is the body of.
    end: str | None = None  # A C label, once something jumps there.
    variables: set[str] = field(default_factory=set)


class _VectorLoop:
    def __init__(self, function: SveFunction, lanes: Lanes) -> None:
        self.function, self.lanes, self.registers = function, lanes, Registers(lanes.bits)
        self.line, self.fresh = function.line, function.names.fresh
        self._scopes: list[_Scope] = []
        self._totals: dict[Load, tuple[str, str]] = {}  # The vector, and the lanes that added.
        self._failure = ("", "")  # The C names of the earliest failure's site and values.
        self._next: Block = ()  # The statement after the one being printed.
        self._unstored: dict[Load, str] = {}  # What that statement takes from a register.

    def whole(self) -> None:
        function, loop, registers = self.function, self.lanes.loop, self.registers
        stores = (x for x in walk(loop.body) if isinstance(x, nodes.Tasklet))
        reductions = {x.target: x.wcr for x in stores if self.lanes.is_reduction(x)}
        ops = {target: op for target, op in reductions.items() if isinstance(op, Op)}
        for target, op in ops.items():
            self._open_total(target, op)
        checks = [len(x.values) for x in walk(loop.body) if isinstance(x, nodes.Check)]
        if checks:
            site, values = self._failure = self.fresh("failure"), self.fresh("culprits")
            self.line(f"int {site} = -1;")
            self.line(f"hr_value {values}[{max(*checks, 1)}];")
        start, stop = function.expression(loop.start), function.bound(loop.stop)
        i = function.names[loop.symbol.name]
        head = f"for (int64_t {i} = {start}; {i} < {stop}; {i} += {registers.count})"
        with function.braces(head):
            if any(isinstance(x, nodes.For) for x in walk(loop.body)):
                function.spend_on(loop.body)
            with self._scope(f"svwhilelt_b{registers.bits}_s64({i}, {stop})"):
                self.block(loop.body)
            if checks:
                failing = f"hr_fail(call, part, {site}, {max(checks)}, {values});"
                self.line(f"if (HR_RARE({site} >= 0)) {{ {failing} {function.stop()} }}")
        for target, op in ops.items():
            self._close_total(target, op)

    def block(self, block: Block) -> None:
        for k, node in enumerate(block):
            self._next = block[k + 1 : k + 2]
            if self._is_scalar(node):
                self.function.statement(node)
                continue
            getattr(self, f"_{type(node).__name__.lower()}")(node)
            if node.BLOCKS and (effects(node).exits or effects(node).errors):
                self._end_if_idle()

    def _is_scalar(self, node: Node) -> bool:
        if isinstance(node, nodes.Alloc):
            return not self.lanes.vary(node.container.at())
        if isinstance(node, nodes.Tasklet):
            return not (self.lanes.vary(node.target) or node.target in self._totals)
        takes_lanes = isinstance(node, nodes.Check | nodes.Leave | nodes.Push | nodes.Region)
        return not (takes_lanes or self.lanes.vary(*computed(node)))

    # Predicates

    @property
    def _active(self) -> str:
        return self._scopes[-1].predicate

    def _printer(self, *roots: Expr, lanes: str = "") -> VectorExpressions:
        return VectorExpressions(self.function, self.lanes, lanes or self._active, *roots)

    def _text(self, x: Expr) -> str:
        return self._printer(x).text(x)

    @contextmanager
    def _scope(self, lanes: str, region: str | None = None) -> Iterator[None]:
        scope = _Scope(self.fresh("active"), region)
        self.line(f"svbool_t {scope.predicate} = {lanes};")
        self._scopes.append(scope)
        yield
        self._scopes.pop()
        if scope.end:
            self.line(f"{scope.end}:;")

    def _to_end(self) -> str:
        scope = self._scopes[-1]
        scope.end = scope.end or self.fresh("idle")
        return f"goto {scope.end};"

    def _end_if_idle(self) -> None:
        self.line(f"if (!{self.registers.any(self._active)}) {self._to_end()}")

    def _branch(self, node: nodes.Branch) -> None:
        condition, p = self._printer(node.condition).operand(node.condition, True), self._active
        if isinstance(node.condition, Load):  # A variable, which the first block may change.
            self.line(f"const svbool_t {(kept := self.fresh('condition'))} = {condition};")
            condition = kept
        for block, combination in ((node.then, "svand_z"), (node.otherwise, "svbic_z")):
            if block:
                with (
                    self._scope(f"{combination}({p}, {p}, {condition})"),
                    self.function.braces(f"if ({self.registers.any(self._active)})"),
                ):
                    self.block(block)

    def _region(self, node: nodes.Region) -> None:
        with self._scope(self._active, node.label):
            self.block(node.body)

    def _leave(self, node: nodes.Leave) -> None:
        depth = [scope.region for scope in self._scopes].index(node.label)
        for p in (scope.predicate for scope in self._scopes[depth:-1]):
            self.line(f"{p} = svbic_z({p}, {p}, {self._active});")
        self.line(self._to_end())

    def _loop(self, node: nodes.Loop) -> None:
        """Each lane has a range of its own."""
        k = self.function.names[node.symbol.name]
        last = self.fresh("stop")
        self.line(f"svint64_t {k} = {self._text(node.start)};")
        self.line(f"const svint64_t {last} = {self._text(node.stop)};")
        with self._scope(self._active), self.function.braces("for (;;)"):
            self.line(f"{self._active} = svcmplt({self._active}, {k}, {last});")
            self._end_if_idle()
            self.function.spend_on(node.body)
            self.block(node.body)
            self.line(f"{k} = svadd_x({self._active}, {k}, 1);")

    def _check(self, node: nodes.Check) -> None:
        """The first lane that fails stops all later ones. Those before it may yet fail earlier."""
        registers, (site, values), p = self.registers, self._failure, self._active
        failing, passed = self.fresh("failing"), self.fresh("passed")
        self.line(f"svbool_t {failing} = svbic_z({p}, {p}, {self._text(node.condition)});")
        with self.function.braces(f"if (HR_RARE({registers.any(failing)}))"):
            self.line(f"const svbool_t {passed} = svbrkb_z({registers.everywhere}, {failing});")
            first = f"svbrka_z({failing}, {failing})"
            for k, x in enumerate(node.values):
                is_vector = self.lanes.vary(x)
                value = (
                    registers.last(x.type, first, self._printer(x, lanes=first).text(x))
                    if is_vector
                    else self.function.expression(x)
                )
                self.line(f"{values}[{k}] = {scalar_value(x.type, value)};")
            self.line(f"{site} = {self.function.unit.site(node.template, node.source)};")
            for outer in (scope.predicate for scope in self._scopes):
                self.line(f"{outer} = svand_z({outer}, {outer}, {passed});")
            self._end_if_idle()

    # Data

    def _let(self, node: nodes.Let) -> None:
        type, value = self.registers.type(node.symbol.type), self._text(node.value)
        self.line(f"const {type} {self.function.names[node.symbol.name]} = {value};")

    def _alloc(self, node: nodes.Alloc) -> None:
        type, name = node.container.type, node.container.name
        self._scopes[-1].variables.add(name)
        zero = self.registers.broadcast(type, "0")
        self.line(f"{self.registers.type(type)} {self.function.names[name]} = {zero};")

    def _tasklet(self, node: nodes.Tasklet) -> None:
        target, p, assigned = node.target, self._active, self.registers.assigned
        value = resolved(node.wcr, target, node.value) if node.wcr else node.value
        printer = self._printer(value, target)
        if target in self._totals:
            total, reached = self._totals[target]
            printer.name(target, total)
            self.line(assigned(target.type, p, total, printer.text(value)))
            if reached:
                self.line(f"{reached} = true;")
        elif target.container in self.lanes.private:
            name, text = self.function.names[target.container], printer.text(value)
            is_whole = target.container in self._scopes[-1].variables
            self.line(f"{name} = {text};" if is_whole else assigned(target.type, p, name, text))
        else:
            if target in self._unstored:
                printer.name(target, self._unstored.pop(target))
            if any(_only_updates(x, target) for x in self._next):
                self._unstored[target] = printer.operand(value, True)
                return
            text = printer.operand(value, value.type.kind == "c")
            pointer, offsets = printer.place(target)
            self.line(self.registers.store(target.type, p, pointer, text, offsets))

    def _push(self, node: nodes.Push) -> None:
        (item,), (stream,), registers, p = node.inputs, node.outputs, self.registers, self._active
        assert isinstance(item, Expr)
        function, type = self.function, stored_type(stream.type)
        count, room, queue = (
            self.fresh("count"),
            self.fresh("room"),
            function.owner(stream.container),
        )
        packed = f"svcompact({p}, {registers.stored(item.type, self._printer(item).operand(item))})"
        first = f"svwhilelt_b{registers.bits}_s64(0, {count})"
        is_shared = stream.container in function.free_owners
        self.line(f"const int64_t {count} = svcntp_b{registers.bits}({p}, {p});")
        if is_shared:
            self.line(f"hr_lock({queue});")
        self.line(f"{type} *const {room} = hr_extend({queue}, {count} * sizeof({type}));")
        self.line(f"if ({room}) {registers.store_bits(item.type, first, room, packed)}")
        if is_shared:
            self.line(f"hr_unlock({queue});")
        self.line(f"if (!{room}) {{ {function.out_of_memory()} }}")

    # Reductions

    def _open_total(self, target: Load, op: Op) -> None:
        """An array's element need only exist if some lane reaches it."""
        total = self.fresh(f"{stem(target.container)}_lanes")
        start = self.function.expression(neutral(op, target.type))
        registers, reached = self.registers, self.fresh("reached") if target.operands else ""
        self.line(
            f"{registers.type(target.type)} {total} = {registers.broadcast(target.type, start)};"
        )
        if reached:
            self.line(f"bool {reached} = false;")
        self._totals[target] = total, reached

    def _close_total(self, target: Load, op: Op) -> None:
        function, registers, type = self.function, self.registers, target.type
        (total, reached), term = self._totals[target], Symbol(f"term.%{len(function.lines)}", type)
        with function.braces(f"if ({reached})" if reached else ""):
            if op.name in REDUCTIONS and type.kind in "iuf":
                combined = f"{REDUCTIONS[op.name]}({registers.everywhere}, {total})"
                self.line(f"const {type.c} {function.names[term.name]} = {combined};")
                function.statement(nodes.Tasklet(target, term, op))
                return
            each, k = self.fresh("each"), self.fresh("k")
            self.line(f"{stored_type(type)} {each}[{registers.most}];")
            self.line(registers.store(type, registers.everywhere, each, total))
            function.names.alias(term.name, f"{each}[{k}]")
            with function.braces(f"for (int {k} = 0; {k} < {registers.count}; {k}++)"):
                function.statement(nodes.Tasklet(target, term, op))


def _only_updates(node: Node, element: Load) -> bool:
    """Whether it stores there and uses no other element of that array, so a store can wait for it.

    A C compiler would not pass the value on from a predicated store to a predicated load.
    """
    if not isinstance(node, nodes.Tasklet) or node.target is not element:
        return False
    loads = (*element.loads, *node.value.loads)
    return all(x is element for x in loads if x.container == element.container)
