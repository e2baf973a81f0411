"""Finds the orders in which a chain of matrices may be cheaper, and the sizes for which each is.

(a @ b) @ c      ->      a @ (b @ c), if that takes clearly less work
"""

import functools
from collections.abc import Container, Iterator, Sequence

from headrace.expr import (
    FALSE,
    FLOAT64,
    OPS,
    ZERO,
    Const,
    Expr,
    all_of,
    apply,
    cast,
    product,
    regrouped,
    value_of,
)
from headrace.ir.thresholds import Thresholds
from headrace.transforms.products.chains import Matrix

_LONGEST = 4  # These have five orders, and one more matrix would make fourteen.
_SHARE_THAT_PAYS = Const(0.9, FLOAT64)


def from_thin_end(chain: Matrix, thresholds: Thresholds) -> Matrix | None:
    """The same product, multiplied from its end of a few vectors, if it has one."""
    matrices, thin = list(chain.leaves()), thresholds.small_product
    sizes = [value_of(n) or thin + 1 for n in (chain.shape[-2], *(x.shape[-1] for x in matrices))]
    if len(chain.shape) != 2 or len(matrices) < 3:
        return None
    if sizes[-1] <= min(thin, sizes[0], min(sizes[1:-1]) - 1):
        order = functools.reduce(lambda y, x: _times(x, y, chain), reversed(matrices))
    elif sizes[0] <= min(thin, min(sizes[1:-1]) - 1):
        order = functools.reduce(lambda x, y: _times(x, y, chain), matrices)
    else:
        return None
    return chain if _work(order, matrices) is _work(chain, matrices) else order


def cheaper_orders(chain: Matrix, kept: Container[Matrix]) -> list[tuple[Expr, Matrix]]:
    """Other orders, each with the condition that it beats the chain's own and those before it."""
    if len(chain.shape) != 2 or chain in kept:
        return []
    matrices = list(chain.halves)
    while len(matrices) < _LONGEST and (
        products := [k for k, x in enumerate(matrices) if x.halves and x not in kept]
    ):
        matrices[products[0] : products[0] + 1] = matrices[products[0]].halves
    distinct: dict[Expr, Matrix] = {}
    for order in (chain, *_orders(matrices, chain)):
        distinct.setdefault(_work(order, matrices), order)
    costs, found = [apply("multiply", _SHARE_THAT_PAYS, _cost(chain, matrices))], []
    for order in list(distinct.values())[1:]:
        cost = _cost(order, matrices)
        found.append((all_of(apply("less", cost, x) for x in costs), order))
        costs.append(cost)
    return [pair for pair in found if pair[0] is not FALSE]


def _times(left: Matrix, right: Matrix, chain: Matrix) -> Matrix:
    return Matrix((left.shape[0], right.shape[1]), None, (left, right), chain.link)


def _orders(matrices: Sequence[Matrix], chain: Matrix) -> Iterator[Matrix]:
    if len(matrices) == 1:
        yield matrices[0]
    for k in range(1, len(matrices)):
        for left in _orders(matrices[:k], chain):
            yield from (_times(left, right, chain) for right in _orders(matrices[k:], chain))


def _steps(order: Matrix, given: Sequence[Matrix]) -> Iterator[tuple[Expr, ...]]:
    """The three extents of each product that is made from the `given` matrices."""
    if order not in given:
        yield *order.shape, order.halves[0].shape[1]
        for half in order.halves:
            yield from _steps(half, given)


def _work(order: Matrix, given: Sequence[Matrix]) -> Expr:
    return sum(map(product, _steps(order, given)), ZERO)


def _cost(order: Matrix, given: Sequence[Matrix]) -> Expr:
    """As a float, which cannot overflow."""
    steps = ([cast(n, FLOAT64) for n in step] for step in _steps(order, given))
    return regrouped(OPS["add"], (regrouped(OPS["multiply"], step) for step in steps))
