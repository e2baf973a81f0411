"""Expands a factorization into a call of `runtime/c/lapack.h`."""

from headrace.expr import BOOL, Const, Expr
from headrace.ir import Block, Call, Window
from headrace.library import Surroundings, expansion
from headrace.library.factorizations import Factorization

LAPACK = "lapack"


@expansion(Factorization, LAPACK)
def lapack(node: Factorization, at: Surroundings) -> Block:
    matrix, function = node.outputs[0], f"hr_{type(node).__name__.lower()}"
    is_complex = Const(matrix.type.kind == "c", BOOL)
    inputs: tuple[Window | Expr, ...] = (is_complex, *matrix.shape, *node.inputs)
    return (Call(inputs, node.outputs, "lapack.h", function, source=node.source),)
