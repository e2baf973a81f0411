"""Code on scalars as one expression, with its branches turned into selects."""

from collections.abc import Callable

from headrace.expr import FALSE, TRUE, Expr, all_of, any_of, bottom_up, negate, select
from headrace.frontend.emitter import Emitter
from headrace.frontend.signals import PathEnds, Unsupported
from headrace.ir import Alloc, Block, Branch, Check, Leave, Let, Region, State, Tasklet, effects


def formula_of(e: Emitter, what: str, compute: Callable[[], Expr]) -> Expr:
    """What `compute` gives, in the symbols outside it. `what` names that code for the user.

    Its checks are dropped: an operation that Python would refuse gives what NumPy's does.
    """
    start, evaluation = e.checkpoint(), _Evaluation(what)
    try:
        with e.inside([]) as drafts, e.with_error_modes(None):
            result = compute()
        if e.has_changed(start):
            raise evaluation.refusal("changes a variable or a list outside it")
    except PathEnds:
        raise evaluation.refusal("always raises an exception") from None
    finally:
        e.state = start.state
    evaluation.run(e.finish(drafts), TRUE)
    return evaluation.value(result)


class _Evaluation:
    def __init__(self, what: str) -> None:
        self._what = what
        self._values: dict[Expr, Expr] = {}
        self._scalars: set[str] = set()
        self._left: dict[str, Expr] = {}

    def refusal(self, reason: str) -> Unsupported:
        return Unsupported(f"{self._what} {reason}", "Use only arithmetic and conditions there.")

    def value(self, x: Expr) -> Expr:
        if (result := bottom_up(lambda y: self._values.get(y, y))(x)).loads:
            raise self.refusal("reads an array")
        return result

    def run(self, block: Block, runs: Expr) -> Expr:
        """Runs `block` where `runs` holds, and gives where its end is reached."""
        for node in block:
            match node:
                case Let():
                    self._values[node.symbol] = self.value(node.value)
                case Alloc() if not node.container.shape:
                    self._scalars.add(node.container.name)
                case Tasklet(wcr=None) if node.target.container in self._scalars:
                    new = self.value(node.value)
                    self._values[node.target] = select(
                        runs, new, self._values.get(node.target, new)
                    )
                case Branch():
                    test = self.value(node.condition)
                    sides = zip(node.blocks, (test, negate(test)), strict=True)
                    ends = [self.run(side, all_of([runs, case])) for side, case in sides]
                    runs = any_of(ends) if effects(node).exits else runs
                case Region():
                    end = any_of([self.run(node.body, runs), self._left.get(node.label, FALSE)])
                    runs = end if effects(node).exits else runs
                case Leave():
                    self._left[node.label] = any_of([self._left.get(node.label, FALSE), runs])
                    return FALSE
                case Check() if node.condition is FALSE:
                    raise self.refusal("raises an exception")
                case Check() | State():
                    pass
                case _:
                    raise self.refusal("holds a loop, an array or a call into Python")
        return runs
