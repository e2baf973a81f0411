"""Finds the products that chains have in common, and builds longer chains from them.

y = p @ s @ p                      u = p @ s;  v = u @ p
z = p @ s @ p @ s @ p      ->      y = v;  z = u @ v
"""

from collections import Counter
from collections.abc import Iterable

from headrace.analysis import Dependences
from headrace.ir import Node, Window, effects
from headrace.transforms.products.chains import Matrix

Word = tuple[Matrix, ...]


class Sharing:
    """Follows a block, and gives equal products the same `Matrix`."""

    def __init__(self, dependences: Dependences) -> None:
        self._dependences = dependences
        self._held: dict[Window, Matrix] = {}
        self._products: dict[Word, Matrix] = {}

    def pass_over(self, node: Node) -> None:
        written = self._dependences.with_aliases(effects(node).writes)
        self._held = {x: value for x, value in self._held.items() if x.container not in written}

    def value(self, written: Matrix) -> Matrix:
        if written.window:
            own = self._held.setdefault(written.window, Matrix(written.shape, written.window))
            return self._products.setdefault((own,), own)
        left, right = map(self.value, written.halves)
        word = (*left.leaves(), *right.leaves())
        if word not in self._products:
            # Even halves cost no more, and may leave the longer of the given ones unused.
            splits = [(left, right)]
            for k in range(1, len(word)):
                one, other = self._products.get(word[:k]), self._products.get(word[k:])
                if one and other and one.shape[-1] is left.shape[-1]:
                    splits.append((one, other))
            halves = min(splits, key=lambda pair: max(len([*x.leaves()]) for x in pair))
            self._products[word] = Matrix(written.shape, None, halves, written.link)
        return self._products[word]


def shared_among(results: Iterable[Matrix]) -> set[Matrix]:
    """The products that are needed more than once."""
    uses, pending = Counter[Matrix](), list(results)
    while pending:
        uses[matrix := pending.pop()] += 1
        if uses[matrix] == 1:
            pending += matrix.halves
    return {x for x, count in uses.items() if count > 1 and x.halves}
