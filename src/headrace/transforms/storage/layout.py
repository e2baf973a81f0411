"""Gives a transient the layout in which the loops that use it most have unit stride.

alloc q[n, m]                               alloc t[n, m] order [1, 0]
loop k, j: map i: s += q[i, j] * w[i]  ->   loop k, j: map i: s += t[i, j] * w[i]
return q                                    q = t;  return q
"""

from dataclasses import replace

from headrace.analysis.regions import accesses
from headrace.ir import Alloc, Return, Trait
from headrace.transforms.core.base import Cursor, Policy
from headrace.transforms.primitives.storage import copy, set_layout


class Layout(Policy):
    candidates = Alloc
    _needs = Trait.ARRAY
    _suits_streams = False
    _is_optional = True

    def apply(self, cursor: Cursor[Alloc]) -> None:
        alloc, context = cursor.node, cursor.context
        old = alloc.container
        places = cursor.users(old.name) if len(old.shape) > 1 else []
        uses = [x for k in places for x in accesses(cursor.nodes[k], old.name)]
        depth = max((len(x.axes) for x in uses), default=0)
        deepest = (x for x in uses if len(x.axes) == depth > len(old.shape))
        moving = {
            d
            for x in deepest
            for d, i in enumerate(x.indices or ())
            if i is not None and x.axes[-1].symbol in i.symbols
        }
        if len(moving) != 1 or (fastest := moving.pop()) == old.order[-1]:
            return
        result = places.pop() if isinstance(cursor.nodes[places[-1]], Return) else None
        users = tuple(cursor.nodes[k] for k in places)
        order = *(d for d in old.order if d != fastest), fastest
        new, moved = set_layout(context, users, old, order)
        back = () if result is None else (alloc, *copy(context, new.whole, old.whole, alloc.source))
        context.require_gain(users, moved + back)
        for k, node in zip(places, moved, strict=True):
            cursor.replace_ahead(k, node)
        if result is not None:
            cursor.replace_span(result, result, back)
        cursor.replace([replace(alloc, container=new)])
