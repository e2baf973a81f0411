"""Declared types, as the compiler sees them: with their symbols replaced by values."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from headrace.dialect import data
from headrace.dialect.symbols import Size, symbol
from headrace.expr import Expr, Type, apply, floor_divide, index, product, remainder, value_of
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.numbers import convert
from headrace.frontend.numpy.arrays import as_extents
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import (
    Abstract,
    Array,
    Shape,
    Value,
    describe,
    element_type,
    is_number,
    kind_of,
    number,
    options_of,
)
from headrace.ir import Container, fitting

_ON_INDICES: dict[Any, Callable[[Expr, Expr], Expr]] = {
    operator.floordiv: floor_divide,
    operator.truediv: floor_divide,
    operator.mod: remainder,
    operator.pow: lambda x, y: (
        product([x] * value_of(y)) if value_of(y) in range(9) else apply("power", x, y)
    ),
}


@dataclass(frozen=True)
class Typed(Abstract):
    """A type in a program's body, such as `hr.float64[N]`. A number has no shape."""

    type: Type
    shape: Shape | None
    python_type: Any = None  # The class of Python's own that the annotation names, if any.


@registry.method(data.Scalar, "__getitem__")
@registry.intrinsic
def _array_type(e: Emitter, dtype: data.Scalar, shape: Value) -> Typed:
    return Typed(element_type(dtype), as_extents(e, shape))


def as_size(size: Size | int, lookup: Callable[[symbol], Expr]) -> Expr:
    def call(function: Any, *operands: Any) -> Expr:
        if any(isinstance(x, float) for x in operands):
            raise Unsupported(f"the size {size} is no integer", "Divide with //.")
        result: Expr = _ON_INDICES.get(function, function)(*map(index, operands))
        return result

    return index(size.evaluate(lookup, call) if isinstance(size, Size) else size)


def symbols_in(declared: data.Array) -> list[symbol]:
    sizes = (*declared.shape, *(declared.strides or ()))
    return [x for size in sizes if isinstance(size, Size) for x in size.symbols()]


def container_for(name: str, declared: data.Array, lookup: Callable[[symbol], Expr]) -> Container:
    shape = tuple(as_size(size, lookup) for size in declared.shape)
    strides = tuple(as_size(size, lookup) for size in declared.strides or ()) or None
    return Container(name, element_type(declared.dtype), shape, tuple(range(len(shape))), strides)


def typed(annotation: Value, lookup: Callable[[symbol], Expr]) -> Typed | None:
    """The type that an annotation declares, if it is of an array or a number."""
    declared = annotation if isinstance(annotation, Abstract) else data.declaration_of(annotation)
    if isinstance(declared, data.Scalar):
        return Typed(element_type(declared), None, _python_type(declared))
    if isinstance(declared, data.Array):
        return Typed(element_type(declared.dtype), container_for("", declared, lookup).shape)
    return declared if isinstance(declared, Typed) else None


def as_declared_number(e: Emitter, name: str, value: Value, type: Type) -> Value:
    if isinstance(value, Array) and not value.ndim:
        value = e.load(e.read(value))
    options = options_of(value)
    if not is_number(value) or not all(fitting.converts_to(kind_of(x), type) for x in options):
        raise Raises(TypeError(f"{name} must be a number of type {type}, not {describe(value)}"))
    return number(convert(e, value, type, checks_numpy=True))


def as_argument(e: Emitter, name: str, value: Value, declared: data.Scalar) -> Value:
    converted = as_declared_number(e, name, value, element_type(declared))
    return with_class(e, value, converted, _python_type(declared))


def _python_type(declared: data.Scalar) -> type | None:
    return bool if declared.dtype == bool else declared.python_type


def with_class(e: Emitter, value: Value, converted: Value, kind: type | None) -> Value:
    """A class of Python's own asks for a number of that class, which `value` may be already."""
    if kind is None:
        return converted
    is_one = all(issubclass(kind_of(x), kind) for x in options_of(value))
    return value if is_one else e.call(kind, converted)


def require_array(name: str, value: Value, declared: data.Array) -> Array:
    if not isinstance(value, Array):
        problem = f"be an array of {declared.dtype}, not {describe(value)}"
    elif value.dtype != declared.dtype:
        problem = f"be an array of {declared.dtype}, not of {value.dtype}"
    elif value.ndim != len(declared.shape):
        problem = f"have {len(declared.shape)} dimensions, not {value.ndim}"
    else:
        return value
    raise Raises(TypeError(f"{name} must {problem}"))
