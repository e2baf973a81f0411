"""Takes a sum apart into the terms that the user wrote, so that they can change sides."""

import ast
from collections import Counter

from headrace.builder.trees import Part, binary, tree

Terms = list[tuple[int, ast.expr]]  # Each with its sign.


def terms_of(part: Part) -> Terms:
    match whole := tree(part):
        case ast.BinOp(x, ast.Add(), y):
            return terms_of(x) + terms_of(y)
        case ast.BinOp(x, ast.Sub(), y):
            return terms_of(x) + negated(terms_of(y))
        case ast.UnaryOp(ast.USub(), x):
            return negated(terms_of(x))
    return [(1, whole)]


def negated(terms: Terms) -> Terms:
    return [(-sign, x) for sign, x in terms]


def split(terms: Terms, variable: str) -> tuple[int, Terms]:
    """How many times the variable itself is added, and the other terms."""
    others = [(sign, x) for sign, x in terms if getattr(x, "id", None) != variable]
    return sum(sign for sign, _ in terms) - sum(sign for sign, _ in others), others


def names_in(terms: Terms) -> set[str]:
    return {x.id for _, term in terms for x in ast.walk(term) if isinstance(x, ast.Name)}


def total(terms: Terms) -> ast.expr:
    """Like terms are joined, or the program would test each partial sum for overflow."""
    number, counts, like = 0, Counter[ast.expr](), dict[str, ast.expr]()
    for sign, x in terms:
        if isinstance(x, ast.Constant) and isinstance(x.value, int):
            number += sign * x.value
        else:
            counts[like.setdefault(ast.dump(x), x)] += sign
    result = tree(number)
    for x, count in (pair for pair in counts.items() if pair[1]):
        result = binary(result, ast.Add if count > 0 else ast.Sub, binary(abs(count), ast.Mult, x))
    return result
