"""`hr.elementwise`: a function of one number, applied to each element by a map."""

import numpy as np

from headrace.dialect import constructs
from headrace.expr import equal
from headrace.frontend import registry
from headrace.frontend.dialect.maps import Ranges, emit_map
from headrace.frontend.emitter import Emitter
from headrace.frontend.iteration import Counted
from headrace.frontend.numpy import indexing
from headrace.frontend.numpy.arrays import as_array, copy
from headrace.frontend.signals import Unsupported
from headrace.frontend.values import Array, Value, describe, number


@registry.primitive(constructs.elementwise)
def elementwise(e: Emitter, func: Value, in_array: Value, out_array: Value = None) -> Value:
    """A new result has the dtype of `in_array`."""
    source = as_array(e, in_array)
    target = e.call(np.empty_like, source) if out_array is None else out_array
    if not isinstance(target, Array) or target.ndim != source.ndim:
        raise Unsupported(f"the output must have the input's shape, unlike this {describe(target)}")
    for given, wanted in zip(target.shape, source.shape, strict=True):
        e.check(equal(given, wanted), ValueError, "the output must have the input's shape")
    if target.buffer in e.sharers(source.buffer):
        source = copy(e, source)

    def apply(at: Value) -> None:
        indexing.set_item(e, target, at, e.call(func, indexing.get_item(e, source, at)))

    axes = tuple(Counted(extent, number) for extent in source.shape)
    emit_map(e, Ranges(axes, born=e.oracle.tick()), (), apply)
    return target if out_array is None else None
