"""Finite differences from symbolic equations, under Devito's names."""

import sympy
from sympy import And, Ge, Gt, Le, Lt, Ne, Or

from headrace.fd import stencils as _stencils  # noqa: F401  It completes `evaluate`.
from headrace.fd.dimensions import (
    ConditionalDimension,
    Dimension,
    SpaceDimension,
    SubDimension,
    TimeDimension,
)
from headrace.fd.equations import Eq, Inc, solve
from headrace.fd.expressions import Derivative, first_derivative, fixed, second_derivative, wrapped
from headrace.fd.fields import Buffer, Constant, Function, Staggering, TimeFunction
from headrace.fd.grid import Grid, SubDomain
from headrace.fd.operator import Operator
from headrace.fd.reductions import inner, mmax, mmin, norm, sumall
from headrace.fd.sparse import SparseFunction, SparseTimeFunction
from headrace.fd.tensors import (
    TensorFunction,
    TensorTimeFunction,
    VectorFunction,
    VectorTimeFunction,
    curl,
    diag,
    div,
    grad,
    laplace,
)
from headrace.fd.weights import Side

NODE, CELL = Staggering
left, centered, right = Side

Max, Min = wrapped(sympy.Max, fixed), wrapped(sympy.Min, fixed)
Abs, sign, floor, ceiling = map(wrapped, (sympy.Abs, sympy.sign, sympy.floor, sympy.ceiling))
sqrt, exp, log, erf = map(wrapped, (sympy.sqrt, sympy.exp, sympy.log, sympy.erf))
sin, cos, tan = map(wrapped, (sympy.sin, sympy.cos, sympy.tan))
asin, acos, atan, atan2 = map(wrapped, (sympy.asin, sympy.acos, sympy.atan, sympy.atan2))
sinh, cosh, tanh = map(wrapped, (sympy.sinh, sympy.cosh, sympy.tanh))
del Side, Staggering, fixed, sympy, wrapped  # They are not public.

__all__ = [
    "CELL",
    "NODE",
    "Abs",
    "And",
    "Buffer",
    "ConditionalDimension",
    "Constant",
    "Derivative",
    "Dimension",
    "Eq",
    "Function",
    "Ge",
    "Grid",
    "Gt",
    "Inc",
    "Le",
    "Lt",
    "Max",
    "Min",
    "Ne",
    "Operator",
    "Or",
    "SpaceDimension",
    "SparseFunction",
    "SparseTimeFunction",
    "SubDimension",
    "SubDomain",
    "TensorFunction",
    "TensorTimeFunction",
    "TimeDimension",
    "TimeFunction",
    "VectorFunction",
    "VectorTimeFunction",
    "acos",
    "asin",
    "atan",
    "atan2",
    "ceiling",
    "centered",
    "cos",
    "cosh",
    "curl",
    "diag",
    "div",
    "erf",
    "exp",
    "first_derivative",
    "floor",
    "grad",
    "inner",
    "laplace",
    "left",
    "log",
    "mmax",
    "mmin",
    "norm",
    "right",
    "second_derivative",
    "sign",
    "sin",
    "sinh",
    "solve",
    "sqrt",
    "sumall",
    "tan",
    "tanh",
]
