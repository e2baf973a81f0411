"""Traversals of expressions. Each visits a shared subexpression once."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from headrace.expr.build import apply, cast, compute, narrow, product
from headrace.expr.tree import (
    ZERO,
    Apply,
    Const,
    Expr,
    Load,
    Monomial,
    Polynomial,
    Symbol,
    polynomial,
    remembered,
)

Rewriter = Callable[[Expr], Expr]


def with_operands(x: Expr, operands: tuple[Expr, ...]) -> Expr:
    if operands == x.operands:
        return x
    if isinstance(x, Load):
        return Load(x.container, operands, x.type)
    if isinstance(x, Apply):
        if x.op.name in ("cast", "narrow"):
            return (cast if x.op.name == "cast" else narrow)(operands[0], x.type)
        return apply(x.op, *operands)
    new = dict(zip(x.operands, operands, strict=True))
    total: dict[Monomial, int] = {}
    for monomial, scale in x.terms.items():
        term = new[monomial[0]] if len(monomial) == 1 else product(new[atom] for atom in monomial)
        for factors, c in term.terms.items():
            total[factors] = total.get(factors, 0) + scale * c
    return polynomial(total)


def bottom_up(rule: Rewriter, enter: Callable[[Expr], object] = lambda _: True) -> Rewriter:
    """A rewriter that applies `rule` to every subexpression that passes `enter`, operands first."""
    done: dict[Expr, Expr] = {}

    def rewrite(x: Expr) -> Expr:
        if x not in done:
            done[x] = rule(with_operands(x, tuple(map(rewrite, x.operands)))) if enter(x) else x
        return done[x]

    return rewrite


def substitution(values: Mapping[Symbol, Expr]) -> Rewriter:
    """A rewriter that replaces symbols, all at once."""
    done: dict[Expr, Expr] = {}

    def rewrite(x: Expr) -> Expr:
        if isinstance(x, Symbol):
            return values.get(x, x)
        if x not in done:
            if values.keys().isdisjoint(x.symbols):
                return x
            done[x] = with_operands(x, tuple(map(rewrite, x.operands)))
        return done[x]

    return rewrite


def substitute(x: Expr, values: Mapping[Symbol, Expr]) -> Expr:
    return substitution(values)(x)


def replacing(new: Mapping[Expr, Expr]) -> Rewriter:
    """A rewriter that replaces the outermost of these subexpressions."""
    done = dict(new)

    def rewrite(x: Expr) -> Expr:
        if x not in done:
            done[x] = with_operands(x, tuple(map(rewrite, x.operands)))
        return done[x]

    return rewrite


def subexpressions(*roots: Expr) -> list[Expr]:
    """Every distinct subexpression, operands first."""
    found: dict[Expr, None] = {}

    def visit(x: Expr) -> None:
        if x not in found:
            for operand in x.operands:
                visit(operand)
            found[x] = None

    for root in roots:
        visit(root)
    return list(found)


@remembered
def linear_in(x: Expr, atom: Expr) -> tuple[Expr, Expr] | None:
    """`(slope, rest)` such that `x = slope * atom + rest`, if `atom` is in neither."""
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for monomial, c in x.terms.items():
        others = tuple(factor for factor in monomial if factor is not atom)
        if len(monomial) - len(others) > 1:
            return None
        if isinstance(atom, Symbol) and any(atom in factor.symbols for factor in others):
            return None
        (rest if others == monomial else slope)[others] = c
    return polynomial(slope), polynomial(rest)


def evaluate(
    x: Expr, symbols: Mapping[Symbol, Any], load: Callable[[Load], Any] | None = None
) -> Any:
    done: dict[Expr, Any] = {}

    def value(x: Expr) -> Any:
        if isinstance(x, Symbol):
            return symbols[x]
        if isinstance(x, Const):
            return x.value
        if x not in done:
            done[x] = compound(x)
        return done[x]

    def compound(x: Expr) -> Any:
        if isinstance(x, Polynomial):
            return sum(c * math.prod(map(value, monomial)) for monomial, c in x.terms.items())
        if isinstance(x, Apply):
            if x.op.name == "select":
                return value(x.operands[1 if value(x.operands[0]) else 2])
            return compute(x.op, x.operands, [value(y) for y in x.operands], x.type)
        assert load is not None and isinstance(x, Load)
        return load(x)

    return value(x)


def exact_quotient(x: Expr, divisor: Expr) -> Expr | None:
    """`x / divisor` as polynomials, if it leaves nothing over."""

    def leading(y: Expr) -> tuple[Counter[Expr], int]:
        monomial = max(y.terms, key=lambda atoms: (len(atoms), sorted(a.text for a in atoms)))
        return Counter(monomial), y.terms[monomial]

    result = ZERO
    while x is not ZERO and divisor is not ZERO:
        (atoms, c), (divisor_atoms, d) = leading(x), leading(divisor)
        if c % d or divisor_atoms - atoms:
            return None
        term = product((atoms - divisor_atoms).elements()) * (c // d)
        result, x = result + term, x - term * divisor
    return None if result is ZERO else result
