"""Rewrites sums of products to need fewer operations. The results differ in their rounding.

    b[i] = (w * a[i - 1] + w * a[i + 1]) / h + k[i] * c[i] + k[i] * d[i]
    ->  b[i] = w / h * (a[i - 1] + a[i + 1]) + k[i] * (c[i] + d[i])

Weights are gathered and equal ones factored out, a division by one becomes a product, and so do
common factors.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

import numpy as np

from headrace.analysis.operations import arithmetic_cost
from headrace.expr import (
    Apply,
    Const,
    Expr,
    Symbol,
    Type,
    apply,
    is_op,
    subexpressions,
    with_operands,
)
from headrace.ir import For, Let, Trait, holds
from headrace.transforms.arithmetic.shared_sums import SIGNS, use_counts, with_shared_sums
from headrace.transforms.arithmetic.tables import values_of, with_values
from headrace.transforms.core.base import Cursor, Refusal, Transformation

Factor = tuple[Expr, bool]  # With whether it divides.
Factors = tuple[Factor, ...]
Weight = dict[Factors, float]  # A polynomial in what does not vary.
Sum = dict[Factors, Weight]

_SAME_WEIGHT_DIGITS = 14


class Factorization(Transformation):
    candidates = For

    def apply(self, cursor: Cursor[For]) -> None:
        loop = cursor.node
        if holds(loop, Trait.FOR):
            return
        if cursor.context.settings.strict:
            raise Refusal("the program is strict")
        varying = {loop.symbol, *(node.symbol for node in loop.body if isinstance(node, Let))}
        old = values_of(loop.body)
        new = factorized(old, varying)
        if new == old:
            raise Refusal("it would save no operation")
        body = with_values(loop.body, dict(zip(old, new, strict=True)))
        cursor.replace([replace(loop, body=body)])


def factorized(values: Sequence[Expr], varying: Set[Symbol]) -> list[Expr]:
    """One round may open up another, so it goes on for as long as it gains."""
    grouped = with_shared_sums(values)
    new = list(map(_Algebra(grouped, varying).rewritten, grouped))
    gains = arithmetic_cost(new, varying) < arithmetic_cost(values, varying)
    return factorized(new, varying) if gains else list(values)


class _Algebra:
    def __init__(self, roots: Sequence[Expr], varying: Set[Symbol]) -> None:
        self._varying, parts = varying, subexpressions(*roots)
        self._rank = {x: k for k, x in enumerate(parts)}
        uses = use_counts(roots)
        # Taking these apart would compute them once for each use.
        self._shared = {x for x, count in uses.items() if count > 1 and not self._is_scaled_leaf(x)}
        self.rewritten = functools.cache(self._rewritten)
        self._terms = functools.cache(self._terms_of)

    def _varies(self, x: Expr) -> bool:
        return not self._varying.isdisjoint(x.symbols)

    def _is_scaled_leaf(self, x: Expr) -> bool:
        moving = [operand for operand in x.operands if self._varies(operand)]
        has_one_leaf = len(moving) == 1 and not isinstance(moving[0], Apply)
        return is_op(x, "multiply", "negative") and has_one_leaf

    def _rewritten(self, x: Expr) -> Expr:
        if not isinstance(x, Apply) or not self._varies(x):
            return x
        if x.type.kind != "f" or not is_op(x, *SIGNS, "multiply", "divide"):
            return with_operands(x, tuple(map(self.rewritten, x.operands)))
        return self._best(self._terms(x), x.type)

    # Taking apart

    def _terms_of(self, x: Expr) -> Sum:
        """`x` as a sum, whether or not it is shared."""
        assert isinstance(x, Apply)
        if x.op.name in SIGNS:
            parts = zip(x.operands, SIGNS[x.op.name], strict=True)
            return _added(_scaled(self._operand(y), {(): sign}) for y, sign in parts)
        number, fixed, moving = 1.0, list[Factor](), list[Factor]()
        for factor, divides in self._factors(x, False, is_top=True):
            if isinstance(factor, Const) and (factor.value or not divides):
                number = number / float(factor.value) if divides else number * float(factor.value)
            else:
                (moving if self._varies(factor) else fixed).append((factor, divides))
        weight = {self._sorted(fixed): number}
        if len(moving) == 1 and not moving[0][1]:
            return _scaled(self._operand(moving[0][0]), weight)
        return {self._sorted(moving): weight}

    def _operand(self, x: Expr) -> Sum:
        if not self._varies(x):
            return {(): {(): float(x.value)} if isinstance(x, Const) else {((x, False),): 1.0}}
        return self._terms(x) if self._is_open(x) else {((x, False),): {(): 1.0}}

    def _is_open(self, x: Expr) -> bool:
        return is_op(x, *SIGNS, "multiply", "divide") and x not in self._shared

    def _factors(self, x: Expr, divides: bool, is_top: bool = False) -> Iterable[Factor]:
        if is_op(x, "multiply", "divide") and self._varies(x) and (is_top or x not in self._shared):
            yield from self._factors(x.operands[0], divides)
            yield from self._factors(x.operands[1], divides != is_op(x, "divide"))
        else:
            yield x, divides

    def _sorted(self, factors: Iterable[Factor]) -> Factors:
        return tuple(sorted(factors, key=lambda pair: (pair[1], self._rank[pair[0]])))

    # Putting together

    def _best(self, terms: Sum, type: Type) -> Expr:
        options = [self._by_weight(terms, type)]
        counts = Counter(factor for factors in terms for factor in dict.fromkeys(factors))
        if counts and counts[common := max(counts, key=counts.__getitem__)] > 1:
            inner = _added(
                self._without(common, x, weight) for x, weight in terms.items() if common in x
            )
            rest = {x: weight for x, weight in terms.items() if common not in x}
            op = "divide" if common[1] else "multiply"
            gathered = apply(op, self._best(inner, type), self.rewritten(common[0]))
            options.append(apply("add", self._best(rest, type), gathered) if rest else gathered)
        return min(options, key=lambda x: arithmetic_cost([x], self._varying))

    def _without(self, common: Factor, factors: Factors, weight: Weight) -> Sum:
        place = factors.index(common)
        left = factors[:place] + factors[place + 1 :]
        is_single = len(left) == 1 and not left[0][1]
        return _scaled(self._operand(left[0][0]), weight) if is_single else {left: weight}

    def _by_weight(self, terms: Sum, type: Type) -> Expr:
        parts: list[tuple[bool, Expr]] = []
        groups: dict[object, tuple[Weight, list[tuple[bool, Factors]]]] = {}
        for factors, weight in terms.items():
            if not (factors or any(weight.values())) and len(terms) > 1:
                continue
            is_negative = next(iter(weight.values())) < 0
            weight = {x: -c if is_negative else c for x, c in weight.items()}
            key = frozenset((x, f"{c:.{_SAME_WEIGHT_DIGITS}e}") for x, c in weight.items())
            groups.setdefault((key, bool(factors)), (weight, []))[1].append((is_negative, factors))
        for weight, members in groups.values():
            (is_negative, factors), *others = members
            if not factors:
                parts.append((is_negative, self._weight(weight, type)))
            elif weight == {(): 1.0}:
                parts += ((sign, self._product(x, type)) for sign, x in members)
            elif not others:
                parts.append((is_negative, self._weighted(weight, factors, type)))
            else:
                products = [(sign, self._product(x, type)) for sign, x in members]
                is_negative, total = _signed_sum(products)
                parts.append((is_negative, apply("multiply", self._weight(weight, type), total)))
        is_negative, total = _signed_sum(parts)
        return apply("negative", total) if is_negative else total

    def _weighted(self, weight: Weight, factors: Factors, type: Type) -> Expr:
        """A weight costs nothing inside a factor that is a sum of weighted terms."""
        options = [self._product(factors, type, self._weight(weight, type))]
        for k, (x, divides) in enumerate(factors):
            if not divides and self._is_open(x):
                scaled = self._best(_scaled(self._terms(x), weight), type)
                options.append(self._product(factors[:k] + factors[k + 1 :], type, scaled))
                break
        return min(options, key=lambda x: arithmetic_cost([x], self._varying))

    def _product(self, factors: Factors, type: Type, first: Expr | None = None) -> Expr:
        above = [self.rewritten(x) for x, divides in factors if not divides]
        below = [self.rewritten(x) for x, divides in factors if divides]
        multiply = functools.partial(apply, "multiply")
        above = above if first is None else [first, *above]
        result = functools.reduce(multiply, above or [Const(1, type)])
        return apply("divide", result, functools.reduce(multiply, below)) if below else result

    def _weight(self, weight: Weight, type: Type) -> Expr:
        limits = np.finfo(type.dtype)
        if any(
            c and not float(limits.tiny) <= abs(c) <= float(limits.max) for c in weight.values()
        ):
            raise Refusal("a gathered weight would be out of range")
        terms = (
            self._product(x, type, None if c == 1 else Const(c, type)) for x, c in weight.items()
        )
        return functools.reduce(functools.partial(apply, "add"), terms)


def _scaled(terms: Sum, scale: Weight) -> Sum:
    return _added(
        {factors: {x + y: c * d}}
        for factors, weight in terms.items()
        for x, c in weight.items()
        for y, d in scale.items()
    )


def _added(sums: Iterable[Sum]) -> Sum:
    total: Sum = {}
    for terms in sums:
        for factors, weight in terms.items():
            gathered = total.setdefault(factors, {})
            for x, c in weight.items():
                gathered[x] = gathered.get(x, 0.0) + c
    return total


def _signed_sum(parts: Sequence[tuple[bool, Expr]]) -> tuple[bool, Expr]:
    """The sum, and whether it is yet to be negated."""
    (is_negative, total), *others = sorted(parts, key=lambda part: part[0])
    for sign, x in others:
        total = apply("add" if sign == is_negative else "subtract", total, x)
    return is_negative, total
