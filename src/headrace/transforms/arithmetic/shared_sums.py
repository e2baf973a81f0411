"""Finds the terms that several sums have in common, so that they are added up once."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from headrace.expr import Apply, Const, Expr, apply, is_op, subexpressions, with_operands

SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}


def use_counts(roots: Sequence[Expr]) -> Counter[Expr]:
    return Counter([*roots, *(operand for x in subexpressions(*roots) for operand in x.operands)])


def with_shared_sums(roots: Sequence[Expr]) -> list[Expr]:
    """Of terms that always stand together, the first becomes their sum and the others zero."""
    uses, parts = use_counts(roots), subexpressions(*roots)
    sums = [x for x in parts if is_op(x, *SIGNS) and x.type.kind == "f"]
    inner = {y for x in sums for y in x.operands if uses[y] == 1 and is_op(y, *SIGNS)}

    def terms(x: Expr, sign: int) -> Iterator[tuple[Expr, int]]:
        assert isinstance(x, Apply)
        for y, own in zip(x.operands, SIGNS[x.op.name], strict=True):
            yield from terms(y, sign * own) if y in inner else [(y, sign * own)]

    places: dict[Expr, list[tuple[Expr, int]]] = {}
    for total in (x for x in sums if x not in inner):
        for term, sign in terms(total, 1):
            places.setdefault(term, []).append((total, sign))
    groups: dict[tuple[tuple[Expr, int], ...], list[Expr]] = {}
    for term, found in places.items():
        if isinstance(term, Apply) and len(found) == uses[term] > 1:
            groups.setdefault(tuple(found), []).append(term)
    merged = {term: group for group in groups.values() if len(group) > 1 for term in group}

    @functools.cache
    def rebuilt(x: Expr) -> Expr:
        return with_operands(x, tuple(map(replaced, x.operands)))

    def replaced(x: Expr) -> Expr:
        if x not in merged:
            return rebuilt(x)
        if x is not merged[x][0]:
            return Const(0, x.type)
        return functools.reduce(functools.partial(apply, "add"), map(rebuilt, merged[x]))

    return list(map(replaced, roots))
