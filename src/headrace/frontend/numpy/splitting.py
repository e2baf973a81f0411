"""An array as a list of views. Their number must be known while compiling."""

import operator
from itertools import pairwise
from typing import Any

import numpy as np

from headrace.expr import floor_divide, minimum, remainder
from headrace.frontend import iteration, lists, registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import constant_index
from headrace.frontend.numpy.arrays import as_array, as_axis, is_sequence
from headrace.frontend.signals import Raises
from headrace.frontend.values import Array, Mutable, Value, number

_COUNT = "the number of parts of a split"


@registry.primitive(np.array_split)
def array_split(e: Emitter, ary: Value, indices_or_sections: Value, axis: Value = 0) -> Mutable:
    array, given = as_array(e, ary), indices_or_sections
    d = as_axis(e, axis, array.ndim)
    if is_sequence(given) or (isinstance(given, Array) and given.ndim):
        cuts = iteration.unpack(e, given, _COUNT)
    elif (count := constant_index(e, e.call(int, given), _COUNT)) > 0:
        each, extra = floor_divide(array.shape[d], count), remainder(array.shape[d], count)
        cuts = [number(k * each + minimum(extra, k)) for k in iteration.unpack(e, range(1, count))]
    else:
        raise Raises(ValueError("number sections must be larger than 0."))
    keys = ((*[slice(None)] * d, slice(*ends)) for ends in pairwise([None, *cuts, None]))
    return lists.new_list(e, [e.call(operator.getitem, array, key) for key in keys])


@registry.composite(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@registry.composite(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 1:
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return np.split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@registry.composite(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections, 0)


@registry.composite(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 3:
        raise ValueError("dsplit only works on arrays of 3 or more dimensions")
    return np.split(ary, indices_or_sections, 2)


@registry.composite(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))
