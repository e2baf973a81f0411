"""Prove, else guard, else stay general.

A guard is a condition on the arguments that holds for the call in hand. The variant is then valid
only for calls that pass it, and may take it as a fact.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headrace.analysis.facts import Facts, Proof, Undo
from headrace.expr import (
    BOOL,
    INDEX,
    Apply,
    Const,
    Expr,
    Symbol,
    at_most,
    equal,
    evaluate,
    is_op,
    linear_in,
    negate,
    subexpressions,
    substitute,
    value_of,
)
from headrace.expr.ops import LIBRARY_CALL

_LONGEST_GUARD = 400
INVENTED_SIZE, _LARGE_SIZE = 17, 2**20 + 2


class Oracle(Facts):
    def __init__(self, may_guard: bool) -> None:
        super().__init__()
        self.may_guard = may_guard
        self.example: dict[Symbol, Any] = {}
        self.entry_guards: list[Expr] = []
        self.guards: list[Expr] = []
        self.unchecked: dict[Expr, Expr] = {}  # The symbols that name checked operations.
        self.named: set[Symbol] = set()  # The user's symbols, which no equality eliminates.
        self.invented: set[Symbol] = set()  # Sizes of a call that is not in hand.
        self.actual: dict[Symbol, Any] = {}  # The true values of those that belong to an array.
        self._entry_values: dict[Symbol, Expr] = {}
        self._equal_to: dict[Symbol, Expr] = {}
        self._of_arguments: dict[Symbol, Expr] = {}
        self._undo_guards: Undo = []
        self._is_guarding = False

    @property
    def equalities(self) -> dict[Symbol, Expr]:
        """The symbols that the guards determine, in terms of those that they do not."""
        return self._entry_values | self._equal_to

    def normal(self, x: Expr) -> Expr:
        return substitute(x, self._equal_to) if self._equal_to else x

    def in_arguments(self, x: Expr) -> Expr:
        """`x` in terms of the arguments, as far as they determine it."""
        return self.normal(substitute(x, self._of_arguments))

    def define(self, symbol: Symbol, value: Expr) -> None:
        super().define(symbol, value)
        if value.may_overflow:
            self.unchecked[symbol] = value
        value = substitute(value, self._of_arguments)
        if self.value_in_example(value) is not None:
            self._of_arguments[symbol] = value

    def on_forget(self, action: Any) -> None:
        self._undo.append(action)

    def value_in_example(self, x: Expr) -> Any:
        """The value of `x` in the call in hand, if a guard could compute exactly the same."""
        if not self.example.keys() >= x.symbols or x.loads or len(x.text) > _LONGEST_GUARD:
            return None
        if any(isinstance(y, Apply) and y.op.cost >= LIBRARY_CALL for y in subexpressions(x)):
            return None
        try:
            return evaluate(x, self.example)
        except OverflowError:
            return None

    @contextmanager
    def on_entry_only(self) -> Iterator[None]:
        """Inside it only the guards hold, and not what the path to this place has shown."""
        outer = self._true, self._bounds, self._undo
        counts = len(self.entry_guards), len(self.guards)
        self._true, self._bounds, self._undo = set(), {}, []
        self._intervals.clear()
        for guard in self.entry_guards + self.guards:
            self.assume(guard, [])
        try:
            yield
        finally:
            self._true, self._bounds, self._undo = outer
            self._intervals.clear()
            for guard in self.entry_guards[counts[0] :]:
                self.assume(guard, [])
            for guard in self.guards[counts[1] :]:
                self.assume(guard, self._undo_guards)

    # Guards

    def guard_on_entry(self, condition: Expr) -> None:
        """A guard that belongs to an argument, and so outlives code that is thrown away."""
        self.entry_guards.append(condition)
        self.assume(condition, [])

    def forget_arguments(self, symbols: set[Symbol], guards: int) -> None:
        """Takes back arguments that only discarded code has read, and their guards."""
        del self.entry_guards[guards:]
        for symbol in symbols:
            self._entry_values.pop(symbol, None)

    def fix_on_entry(self, symbol: Symbol) -> Expr:
        value = self._entry_values[symbol] = Const(self.example[symbol], INDEX)
        self.entry_guards.append(equal(symbol, value))
        return value

    def guard_mark(self) -> int:
        return len(self._undo_guards)

    def forget_guards(self, mark: int) -> None:
        while len(self._undo_guards) > mark:
            self._undo_guards.pop()()
        self._intervals.clear()

    def _guard(self, condition: Expr) -> None:
        if condition in self.guards:
            return
        self.guards.append(condition)
        self._undo_guards.append(self.guards.pop)
        self.assume(condition, self._undo_guards)
        if is_op(condition, "equal") and condition.operands[0].type is INDEX:
            self._eliminate_symbol(condition.operands[0] - condition.operands[1])

    def _eliminate_symbol(self, zero: Expr) -> None:
        for symbol in reversed(self.example):
            line = linear_in(zero, symbol) if symbol in zero.symbols - self.named else None
            if line is not None and value_of(line[0]) in (1, -1):
                solved, before = {symbol: -line[1] * line[0]}, self._equal_to
                self._equal_to = {x: substitute(y, solved) for x, y in before.items()} | solved
                self._undo_guards.append(lambda: setattr(self, "_equal_to", before))  # noqa: B023
                return

    # Questions

    def holds(self, condition: Expr) -> bool:
        """Whether `condition` is certain, by a proof or by new guards."""
        if self.proves(condition):
            return True
        normal = self.in_arguments(condition)
        if normal is not condition and self.proves(normal):
            return True
        if not self.may_guard:
            return False
        if (known := self.value_in_example(normal)) is not None:
            needed = [normal] if known else None
        else:
            needed = self._sufficient_guards(normal)
        if needed is None or not all(map(self._is_typical, needed)):
            return False
        for guard in needed:
            self._guard(guard)
        return True

    def _is_typical(self, guard: Expr) -> bool:
        """Whether it asks no more of invented sizes than that they are not tiny."""
        if not (invented := guard.symbols & self.invented):
            return True

        def when_large(x: Expr) -> list[Any]:
            return [evaluate(x, {**self.example, y: _LARGE_SIZE}) for y in x.symbols & invented]

        def singles_out_tiny(sides: tuple[Expr, ...]) -> bool:
            size, bound = sorted(sides, key=lambda x: isinstance(x, Const))
            return value_of(bound) in (0, 1) and all(x > _LARGE_SIZE**0.5 for x in when_large(size))

        tests = [
            x.operands
            for x in subexpressions(guard)
            if is_op(x, "equal", "not_equal") and x.symbols & invented
        ]
        return (
            all(when_large(guard))
            and bool(evaluate(guard, self.example | self.actual))
            and all(map(singles_out_tiny, tests))
        )

    def _sufficient_guards(self, condition: Expr) -> Proof:
        self._is_guarding = True
        try:
            return self.find_proof(condition)
        finally:
            self._is_guarding = False

    def _eliminate(self, x: Expr) -> Proof:
        if self._is_guarding and self.is_argument(x):
            value = self.value_in_example(x := self.normal(x))
            if value is not None and value >= 0:
                return [] if isinstance(x, Const) else [at_most(0, x)]
        return super()._eliminate(x)

    def settle(self, condition: Expr) -> bool | None:
        """The outcome of `condition` if it is certain, by a proof or by new guards."""
        if (known := self.decide(condition)) is not None:
            return known
        return True if self.holds(condition) else False if self.holds(negate(condition)) else None

    def passes(self, check: Expr) -> bool | None:
        """As `settle`, but invented sizes are never assumed to fail."""
        if self.invented.isdisjoint(self.in_arguments(check).symbols):
            return self.settle(check)
        return self.holds(check) or self.decide(check)

    def constant(self, x: Expr) -> Any:
        """The value of an integer, under a guard even in a general variant; None if it has none."""
        x = self.in_arguments(x)
        if isinstance(x, Const):
            return x.value
        if not self.invented.isdisjoint(x.symbols):
            return None
        if (value := self.value_in_example(x)) is not None:
            is_flag = x.type is BOOL
            self._guard((x if value else negate(x)) if is_flag else equal(x, Const(value, x.type)))
        return value
