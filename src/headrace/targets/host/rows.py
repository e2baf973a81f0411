"""Takes the fixed part of each address out of a vector loop, as a pointer to a row.

A C compiler would otherwise keep a register for each neighbour of a stencil, and give up on vectors
where an address holds a branch, even a constant one.
"""

from collections.abc import Mapping
from dataclasses import replace

from headrace.expr import ONE, ZERO, Expr, Load, bottom_up, polynomial
from headrace.ir import Container, For, Let, effects, rewrite_block, stem, walk

Rows = dict[tuple[str, Expr], Container]  # By the container and the offset at which each starts.


def in_rows(loop: For, containers: Mapping[str, Container]) -> tuple[For, Rows]:
    own = {x.symbol for x in walk((loop,)) if isinstance(x, For | Let)}
    rows: Rows = {}

    def is_fixed(x: Expr) -> bool:
        return own.isdisjoint(x.symbols) and not (x.loads or x.may_overflow)

    def element(x: Expr) -> Expr:
        if not (isinstance(x, Load) and x.operands and effects(loop).touches(x.container)):
            return x
        offset = containers[x.container].offset(x.operands)
        fixed = polynomial({m: c for m, c in offset.terms.items() if m and all(map(is_fixed, m))})
        if fixed is ZERO:
            return x
        name = f"{stem(x.container)}_row.%{len(containers) + len(rows)}"
        row = rows.setdefault((x.container, fixed), Container(name, x.type, (ONE,), (0,)))
        return row.at(offset - fixed)

    return replace(loop, body=rewrite_block(loop.body, bottom_up(element, lambda x: x.loads))), rows
