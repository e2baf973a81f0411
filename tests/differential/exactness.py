"""Runs a program under NumPy, to learn whether it has just one right answer.

While every float is a small whole number, no operation rounds, so reordered sums and inline math
change nothing and results can be compared exactly. A program that may round can be compared
exactly too, if its sums are exact in any order: all other arithmetic must round as NumPy's does.
"""

import ast
import copy
import math
import operator
import warnings

import numpy as np

LARGEST = 2**14  # A sum of a thousand of these is exact in float32.
MOST_ELEMENTS = 500
_MOST_OPERATIONS, _MOST_TERMS = 4000, 1024
_PLACE = {"lineno": 1, "col_offset": 0}
_OPERATORS = {
    "_Add": operator.add,
    "_Sub": operator.sub,
    "_MatMult": operator.matmul,
    "_last": operator.itemgetter(-1),
}


class Unsuitable(BaseException):
    """The program may round, or is too slow for the reference interpreter."""


def _call(name, *args):
    return ast.Call(ast.Name(name, ast.Load(), **_PLACE), list(args), [], **_PLACE)


def _starred(node):
    return ast.Starred(node, ast.Load(), **_PLACE)


def _loaded(target):
    (node := copy.deepcopy(target)).ctx = ast.Load()
    return node


def _storable(value, target):
    """Between vectors of two strides that overlap, NumPy may read what it has just written."""
    are_vectors = all(isinstance(x, np.ndarray) and x.ndim == 1 for x in (value, target))
    if are_vectors and np.shares_memory(value, target):
        (source,), (own,) = value.strides, target.strides
        if source != own and source * own > 0:
            raise Unsuitable
    return value


class _Watch(ast.NodeTransformer):
    def watched(self, node):
        return ast.copy_location(_call("_exact", node), node)

    def visit_BinOp(self, node):
        return self.watched(self.generic_visit(node))

    visit_Call = visit_BinOp

    def visit_Assign(self, node):
        """A store may convert a large integer to a float."""
        target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
        if isinstance(node, ast.Assign) and isinstance(target, ast.Subscript):
            node.value = _call("_storable", node.value, _loaded(target))
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if not isinstance(target, ast.Name):
            return self.generic_visit(node)
        stored = self.watched(ast.Name(target.id, ast.Load(), **_PLACE))
        return [self.generic_visit(node), ast.Expr(stored, **_PLACE)]

    visit_AugAssign = visit_Assign


class _WatchSums(ast.NodeTransformer):
    """Shows the terms of each sum that may be reordered to `_terms` or `_factors`.

    Any addition in a loop or in a helper may be a step of one.
    """

    def __init__(self):
        self.repeats = False

    def visit_For(self, node):
        outer, self.repeats = self.repeats, getattr(node, "name", "") != "program"
        self.generic_visit(node)
        self.repeats = outer
        return node

    visit_While = visit_FunctionDef = visit_For

    def shown(self, name, *operands):
        """The operands, once `name` has seen them."""
        return _call(name, ast.Constant(self.repeats, **_PLACE), *operands)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_sum = self.repeats and isinstance(node.op, ast.Add | ast.Sub)
        if not is_sum and not isinstance(node.op, ast.MatMult):
            return node
        operands = self.shown("_terms" if is_sum else "_factors", node.left, node.right)
        return _call(f"_{type(node.op).__name__}", _starred(operands))

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if self.repeats and isinstance(node.op, ast.Add | ast.Sub):
            node.value = _call("_last", self.shown("_terms", _loaded(node.target), node.value))
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func) in ("np.sum", "np.cumsum"):
            node.args[0] = _call("_last", self.shown("_terms", node.args[0]))
        elif ast.unparse(node.func) == "sum":
            node.args[0] = self.shown("_terms", _starred(node.args[0]))
        elif ast.unparse(node.func) in ("np.add", "np.subtract") and self.repeats:
            node.args = [_starred(self.shown("_terms", *node.args))]
        return node


class _Sums:
    """The terms of a sum must be small multiples of one power of two, and far from overflow."""

    def __init__(self):
        self.in_loops = []  # An accumulation may pass through any statements, so all count as one.

    def terms(self, repeats, *values):
        if dtype := _float_type(values):
            magnitudes = self.in_loops if repeats else []
            magnitudes += [x for value in values for x in _unit_and_largest(value)]
            _require_exact(magnitudes, dtype)
        return values

    def factors(self, repeats, *values):
        if dtype := _float_type(values):
            left, right = map(_unit_and_largest, values)
            magnitudes = self.in_loops if repeats else []
            magnitudes += [x * y for x, y in zip(left, right, strict=False)]
            _require_exact(magnitudes, dtype)
        return values


def _float_type(values):
    if values and all(isinstance(x, np.ndarray | np.generic | int | float) for x in values):
        dtype = np.result_type(*values)
        return dtype if dtype.kind == "f" else None
    return None


def _unit_and_largest(value):
    """Of the finite elements other than zero, if there are any."""
    sizes = [abs(x) for x in np.asarray(value, float).ravel().tolist() if x and math.isfinite(x)]
    ratios = (x.as_integer_ratio() for x in sizes)
    return [min((top & -top) / bottom for top, bottom in ratios), max(sizes)] if sizes else []


def _require_exact(magnitudes, dtype):
    if magnitudes:
        magnitudes[:] = unit, largest = min(magnitudes), max(magnitudes)
        limits = np.finfo(dtype)
        fits = float(limits.smallest_subnormal) <= unit and largest * _MOST_TERMS < float(
            limits.max
        )
        if not fits or largest > unit * LARGEST:
            raise Unsuitable


def run_exactly(source, namespace, may_round=False):
    """Executes `source`, and gives the exception that it raises, if any."""
    operations, bounded = 0, int if may_round else int | float | complex

    def exact(value):
        nonlocal operations
        operations += 1
        if operations > _MOST_OPERATIONS or getattr(value, "size", 0) > MOST_ELEMENTS:
            raise Unsuitable
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind in "fc" and not may_round:
                with np.errstate(all="ignore"):
                    if not ((abs(value) <= LARGEST) & (np.rint(value) == value)).all():
                        raise Unsuitable  # Such as the magnitude of a complex number.
        elif isinstance(value, bounded) and not abs(value) <= LARGEST:
            raise Unsuitable
        return value

    tree, sums = _Watch().visit(ast.parse(source)), _Sums()
    tree = _WatchSums().visit(tree) if may_round else tree
    watchers = {
        "_exact": exact,
        "_storable": _storable,
        "_terms": sums.terms,
        "_factors": sums.factors,
    }
    try:
        with np.errstate(all="ignore", invalid="warn"), warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", "invalid value encountered in (?!cast)")
            code = compile(tree, "<program>", "exec")
            exec(code, {**namespace, **watchers, **_OPERATORS})
    except Warning:  # Such as a float that no integer holds, or a discarded imaginary part.
        raise Unsuitable from None
    except Exception as error:
        return error
    return None
