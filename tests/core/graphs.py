"""Small graphs built by hand."""

from headrace.expr import FLOAT64, Symbol
from headrace.ir import Container, Graph, Parameter

n, m, i, j = map(Symbol, "nmij")
a = Container("a", FLOAT64, (n, m), (0, 1))
b = Container("b", FLOAT64, (n, m), (0, 1))


def graph(*body):
    sizes = Symbol("b_n"), Symbol("b_m")
    return Graph("test", (Parameter(a, (n, m)), Parameter(b, sizes)), (), body)
