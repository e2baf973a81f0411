"""What an array or a NumPy scalar says about itself, and the functions that deal in dtypes."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.expr import ZERO, Const, apply, equal
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import convert
from headrace.frontend.numpy.arrays import as_array, as_axis, scalar_or_array
from headrace.frontend.numpy.ufuncs import common_type, promotion_keys
from headrace.frontend.signals import Unsupported
from headrace.frontend.values import (
    Array,
    Choice,
    Mutable,
    Value,
    as_scalar,
    element_type,
    is_number,
    kind_of,
    memory_order,
    number,
    rebuild,
)

_BOTH = (np.ndarray, np.generic)

registry.pure(np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast)


@registry.attribute(_BOTH, "shape")
@registry.primitive(np.shape)
def shape(e: Emitter, a: Value) -> Value:
    return tuple(number(e.oracle.normal(extent)) for extent in as_array(e, a).shape)


@registry.attribute(_BOTH, "ndim")
@registry.primitive(np.ndim)
def ndim(e: Emitter, a: Value) -> int:
    return as_array(e, a).ndim


@registry.attribute(_BOTH, "size")
@registry.primitive(np.size)
def size(e: Emitter, a: Value, axis: Value = None) -> Value:
    array = as_array(e, a)
    return number(array.size if axis is None else array.shape[as_axis(e, axis, array.ndim)])


@registry.attribute(_BOTH, "dtype")
@registry.intrinsic
def dtype(e: Emitter, a: Value) -> Value:
    return as_array(e, a).dtype


@registry.method(np.generic, "copy")
def copy_of_scalar(a: Any) -> Any:
    return a


@registry.method(type(np.s_), "__getitem__")
def index_expression(maker: Any, key: Any) -> Any:
    return (key,) if maker.maketuple and not isinstance(key, tuple) else key


@registry.attribute(_BOTH, "itemsize")
def itemsize(a: Any) -> Any:
    return a.dtype.itemsize


@registry.attribute(_BOTH, "nbytes")
def nbytes(a: Any) -> Any:
    return a.size * a.itemsize


def _part(e: Emitter, value: Value, name: str) -> Value:
    if is_number(value):
        scalar = as_scalar(value)
        if scalar.expr.type.kind == "c":
            return number(apply(name, scalar.expr), float if scalar.is_weak else None)
        whole = e.call(int, value) if scalar.kind is bool else value
        return whole if name == "real" else kind_of(whole)(0)
    array = as_array(e, value)
    if array.type.kind != "c":
        zeros = e.tabulate(array.shape, lambda *_: Const(0, array.type))
        return array if name == "real" else replace(zeros, is_writable=False)
    if not array.buffer.is_named and array.buffer.formula is not None:
        order = memory_order(array)
        return e.tabulate(array.shape, lambda *at: apply(name, e.read(array, *at)), order)
    # NumPy's parts are views: the same memory as pairs of real numbers.
    pairs = e.container(
        (*array.shape, ZERO + 2), array.type.real, (*memory_order(array), array.ndim)
    )
    strides = (*(2 * stride for stride in array.strides), ZERO + 1)
    both = e.reinterpret(array, replace(pairs, given_strides=strides))
    return both.viewed(array.shape, lambda *at: (*at, ZERO + int(name == "imag")))


@registry.attribute(_BOTH, "real")
@registry.primitive(np.real)
def real(e: Emitter, val: Value) -> Value:
    return _part(e, val, "real")


@registry.attribute(_BOTH, "imag")
@registry.primitive(np.imag)
def imag(e: Emitter, val: Value) -> Value:
    return _part(e, val, "imag")


@registry.method(_BOTH, "conj", "conjugate")
def conjugate(a: Any) -> Any:
    if type(a) is complex:
        return complex(a.real, -a.imag)
    return np.conjugate(a) if np.iscomplexobj(a) else a


@registry.composite(np.iscomplexobj)
def iscomplexobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind == "c"


@registry.composite(np.isrealobj)
def isrealobj(x: Any) -> Any:
    return not np.iscomplexobj(x)


@registry.primitive(np.isscalar)
def isscalar(e: Emitter, element: Value) -> bool:
    return is_number(element) or isinstance(element, str)


@registry.method(_BOTH, "item")
@registry.intrinsic
def item(e: Emitter, a: Value, *key: Value) -> Value:
    array = as_array(e, a)
    if key:
        flat = array if len(key) > 1 else e.call(np.ravel, array)
        return item(e, e.call(operator.getitem, flat, key))
    e.check(
        equal(array.size, 1), ValueError, "can only convert an array of size 1 to a Python scalar"
    )
    kind = {"b": bool, "f": float, "c": complex}.get(array.type.kind, int)
    return e.call(kind, e.load(e.read(array, *[ZERO] * array.ndim)))


@registry.method(_BOTH, "tolist")
def tolist(a: Any) -> Any:
    if a.ndim == 0:
        return a.item()
    return [x.item() for x in a] if a.ndim == 1 else [tolist(row) for row in a]


@registry.method(np.ndarray, "fill")
def fill(a: Any, value: Any) -> None:
    a[...] = value


@registry.primitive(setattr)
def set_attribute(e: Emitter, owner: Value, name: Value, value: Value) -> None:
    if not isinstance(owner, Array) or name not in ("shape", "real", "imag"):
        raise Unsupported(
            "compiled code cannot assign to an attribute",
            "Write into the array with [...] =, or return the new value.",
        )
    if name != "shape":
        owner.buffer.is_named = True
        e.call(operator.setitem, _part(e, owner, name), ..., value)
        return
    if any(not x.born or x.is_joined for x in e.sharers(owner.buffer)):
        raise Unsupported(
            "the shape of an argument, or of an array that a loop or branch rebinds, cannot be set",
            "Use reshape.",
        )
    reshaped = e.call(np.reshape, owner, value, copy=False)

    def renewed(held: Value) -> Value:
        """Every name for the array sees its new shape."""
        if isinstance(held, Choice) and any(x is owner for x in held.options):
            raise Unsupported("the shape of this array cannot be set", "Use reshape.")
        if isinstance(held, tuple) and any(renewed(x) is not x for x in held):
            return rebuild(type(held), [renewed(x) for x in held])
        return reshaped if held is owner else held

    variables = (x for x in e.state.values() if isinstance(x, Mutable))
    state: dict[Any, Value] = {**{x: x.initial for x in variables}, **e.state}
    e.state = {key: renewed(held) for key, held in state.items()}


@registry.primitive(np.result_type)
def result_type(e: Emitter, *arrays_and_dtypes: Value) -> Value:
    def key(x: Value) -> Any:
        return (
            promotion_keys(x)[0] if is_number(x) or isinstance(x, Array) else element_type(x).dtype
        )

    return common_type(*map(key, arrays_and_dtypes))


def _register_constructor(kind: type) -> None:
    def construct(e: Emitter, value: Value = 0) -> Value:
        type = element_type(kind)
        if is_number(value):
            return number(convert(e, value, type))
        return scalar_or_array(e, as_array(e, value, type))

    registry.pure(kind)
    registry.primitive(kind, takes_choices=True)(construct)


for _code in "?bhilqBHILQefdgFDG":
    _register_constructor(np.dtype(_code).type)
