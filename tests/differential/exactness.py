"""Runs a program under NumPy, to learn whether it has just one right answer.

While every float is a small whole number, no operation rounds, so reordered sums and vector math
change nothing and results can be compared exactly.
"""

import ast
import warnings

import numpy as np

LARGEST = 2**14  # A sum of a thousand of these is exact in float32.
MOST_ELEMENTS = 500
_MOST_OPERATIONS = 4000


class Unsuitable(BaseException):
    """The program may round, or is too slow for the reference interpreter."""


class _Watch(ast.NodeTransformer):
    def watched(self, node):
        call = ast.Call(ast.Name("_exact", ast.Load(), **_PLACE), [node], [], **_PLACE)
        return ast.copy_location(call, node)

    def visit_BinOp(self, node):
        return self.watched(self.generic_visit(node))

    visit_Call = visit_BinOp

    def visit_Assign(self, node):
        """A store may convert a large integer to a float."""
        target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if not isinstance(target, ast.Name):
            return self.generic_visit(node)
        stored = self.watched(ast.Name(target.id, ast.Load(), **_PLACE))
        return [self.generic_visit(node), ast.Expr(stored, **_PLACE)]

    visit_AugAssign = visit_Assign


_PLACE = {"lineno": 1, "col_offset": 0}


def run_exactly(source, namespace):
    """Executes `source`, and gives the exception that it raises, if any."""
    operations = 0

    def exact(value):
        nonlocal operations
        operations += 1
        if operations > _MOST_OPERATIONS or getattr(value, "size", 0) > MOST_ELEMENTS:
            raise Unsuitable
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind in "fc" and not (abs(value) <= LARGEST).all():
                raise Unsuitable
            if value.dtype.kind in "fc" and (np.rint(value) != value).any():
                raise Unsuitable  # Such as the magnitude of a complex number.
        elif isinstance(value, int | float | complex) and not abs(value) <= LARGEST:
            raise Unsuitable
        return value

    tree = _Watch().visit(ast.parse(source))
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
            exec(compile(tree, "<program>", "exec"), {**namespace, "_exact": exact})
    except Warning:  # Such as a deprecated conversion, or a discarded imaginary part.
        raise Unsuitable from None
    except Exception as error:
        return error
    return None
