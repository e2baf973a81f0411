"""`headrace explain`: tells how each line of a program runs, and why."""

from headrace.api.jit import JitFunction
from headrace.api.sdfg import SDFG
from headrace.cli.loading import load


def run(program: str, arguments: str | None, target: str | None, plan: bool) -> None:
    name, found, examples = load(program, arguments, target)
    if isinstance(found, SDFG):
        raise TypeError(f"{name} is an SDFG; name the function that it came from, or use `view`")
    if not isinstance(found, JitFunction) and target is not None:
        found._retarget(target)  # An operator. `load` has done so for a function.
    explanation = found.explain(*examples or ())
    print(explanation.plan if plan else explanation)
