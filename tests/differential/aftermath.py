"""What a call that raised may leave in its arguments.

An array that the program reads must be as Python leaves it. A pure output may also hold what later
iterations of the failing loop would have written.
"""

import ast
import contextlib
import copy
import warnings

import numpy as np

from tests.comparing import arrays_in, assert_same, duplicate


def assert_left_alike(actual, expected, function, namespace, args):
    """`actual` and `expected` are copies of `args`, after the call of the tree `function`."""
    read = _names_read(function)
    is_read = [parameter.arg in read for parameter in function.args.args]
    inputs = [x for x, reads in zip(args, is_read, strict=True) if reads]
    later = None
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(want, np.ndarray) and not _overlaps(args[position], inputs):
            later = _later_states(function, namespace, args) if later is None else later
            for state in later:
                want = want.copy()
                np.copyto(want, got, where=_equal(got, state[position]))
        try:
            assert_same(got, want, 0)
        except AssertionError as error:
            name = function.args.args[position].arg
            raise AssertionError(f"an argument differs after the exception\n{name}") from error


def _equal(x, y):
    return (x == y) | (x != x) & (y != y)


def _overlaps(array, values):
    return any(np.shares_memory(array, x) for x in arrays_in(values))


def _names_read(function):
    """All but those that only name the target of a store, or an array's layout."""
    unread = set()
    for node in ast.walk(function):
        match node:
            case (
                ast.Subscript(part, ctx=ast.Store())
                | ast.Attribute(part, "shape" | "dtype" | "flags")
                | ast.Call(ast.Name("len"), [part])
                | ast.keyword("out", part)
            ):
                unread.add(_root(part))
    unread -= {_root(x.target) for x in ast.walk(function) if isinstance(x, ast.AugAssign)}
    return {x.id for x in ast.walk(function) if isinstance(x, ast.Name) and x not in unread}


def _root(node):
    return _root(node.value) if isinstance(node, ast.Subscript | ast.Attribute) else node


class _GoingOn(ast.NodeTransformer):
    """An iteration that raises is abandoned, and the program ends after the outermost loop."""

    def __init__(self):
        self.depth = 0

    def visit_For(self, node):
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        (attempt,) = ast.parse("try: pass\nexcept Exception: _failures.append(1)").body
        attempt.body, node.body = node.body, [attempt]
        return [node, *ast.parse("" if self.depth else "if _failures: return").body]

    visit_While = visit_For

    def visit_Assign(self, node):
        return [node, *ast.parse("_note()").body]

    visit_Expr = visit_Assign


def _later_states(function, namespace, args):
    """The arguments after each statement that follows the exception, if the loop went on."""
    args, failures, states = duplicate(args, {}), [], []
    names = {
        "_failures": failures,
        "_note": lambda: failures and states.append(duplicate(args, {})),
    }
    exec(ast.unparse(_GoingOn().visit(copy.deepcopy(function))), scope := namespace | names)
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        scope["program"](*args)
    return states
