"""Stores a transient matrix by columns, where loops go down its columns over and over.

alloc q[n, m]                               alloc t[n, m] order [1, 0]
loop k, j: map i: s += q[i, j] * w[i]  ->   loop k, j: map i: s += t[i, j] * w[i]
return q                                    q = t;  return q
"""

from dataclasses import replace

from headrace.analysis.strides import FAR, UNIT, stride_class
from headrace.ir import (
    Alloc,
    Bind,
    Return,
    Tasklet,
    View,
    effects,
    memlets,
    nest,
    operands,
    replace_elements,
    walk,
)
from headrace.transforms.core.base import Cursor, Refusal, Transformation


class ColumnOrder(Transformation):
    candidates = Alloc
    _suits_streams = False

    def apply(self, cursor: Cursor) -> None:
        assert isinstance(cursor.node, Alloc)
        old, context, source = cursor.node.container, cursor.context, cursor.node.source
        if len(old.shape) != 2:
            return
        places = range(cursor.index + 1, cursor.last_use(old.name) + 1)
        users = {k: cursor.nodes[k] for k in places if effects(cursor.nodes[k]).touches(old.name)}
        accesses = [x for node in users.values() for x in memlets(node) if x.container == old.name]
        depth = max((len(x.axes) for x in accesses), default=0)
        deepest = [x for x in accesses if len(x.axes) == depth > 2]
        strides = {stride_class(x, x.axes[-1].symbol, old) for x in deepest}
        if FAR not in strides or UNIT in strides:
            return
        result = users.pop(places[-1]) if isinstance(users[places[-1]], Return) else None
        inside = (x for x in walk(tuple(users.values())) if effects(x).touches(old.name))
        if any(operands(x) or isinstance(x, Bind | View) for x in inside):
            raise Refusal(f"{old.name} is needed as an array")
        if context.dependences.is_shared(old.name):
            raise Refusal(f"{old.name} has another name too")
        new = replace(old, name=context.names.fresh(old.name), order=old.order[::-1])
        context.containers[new.name] = new
        for k, node in users.items():
            (moved,) = replace_elements([node], old.name, lambda x: new.at(*x.operands))
            cursor.replace_ahead(k, moved)
        if result:
            at = context.names.indices(2)
            store = Tasklet(old.at(*at), new.at(*at), source=source)
            copy = nest(at, old.shape, [store], source, old.order)
            cursor.insert_ahead(places[-1], [cursor.node, *copy])
        cursor.replace([Alloc(new, source=source)])
