"""Vectors and matrices of expressions, the fields of those shapes, and vector calculus."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy

from headrace.fd.dimensions import Dimension, checked_name
from headrace.fd.expressions import Add, Derivative, along, movable, space_dimensions_of
from headrace.fd.fields import Function, Staggering, TimeFunction
from headrace.fd.grid import Grid


class Tensor:
    """A vector or a matrix. Between two of them, `*` is the matrix product."""

    __array_ufunc__ = None
    _op_priority = 20.0

    def __init__(self, components: Any) -> None:
        self.components = np.empty(_shape_of(components), object)
        for index in np.ndindex(self.shape):
            item = components
            for k in index:
                item = item[k]
            self.components[index] = sympy.sympify(item, strict=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.components.shape)

    def __getitem__(self, index: Any) -> Any:
        keys = index if isinstance(index, tuple) else (index,)
        axes = self._dimensions() if any(isinstance(k, Dimension) for k in keys) else []
        keys = tuple(axes.index(k) if isinstance(k, Dimension) else k for k in keys)
        found = (self.components.ravel() if len(keys) == 1 else self.components)[keys]
        return Tensor(found) if isinstance(found, np.ndarray) else found

    def __iter__(self) -> Iterator[Any]:
        return iter(self.components.flat)

    def __len__(self) -> int:
        return int(self.components.size)

    def __repr__(self) -> str:
        return f"Tensor({self.components.tolist()})"

    def _pretty(self, printer: Any) -> Any:
        return printer._print(as_matrix(self))

    _latex = _pretty

    def fits(self, other: Any) -> bool:
        """Whether `other` has its shape. A row fits a vector."""
        return isinstance(other, Tensor) and (
            self.components.squeeze().shape == other.components.squeeze().shape
        )

    def _dimensions(self) -> list[Dimension]:
        return space_dimensions_of(sympy.Tuple(*self))

    def applyfunc(self, function: Callable[[Any], Any]) -> "Tensor":
        return Tensor(np.frompyfunc(function, 1, 1)(self.components))

    def __getattr__(self, name: str) -> "Tensor":
        """Shifts in time and derivatives act on each component."""
        if name not in ("forward", "backward", "evaluate") and not name.startswith("d"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self.applyfunc(lambda x: x if x == 0 else getattr(x, name))

    def __call__(self, **options: Any) -> "Tensor":
        return self.applyfunc(lambda x: x if x == 0 else x(**options))

    def subs(self, *args: Any) -> "Tensor":
        return self.applyfunc(lambda x: x.subs(*args))

    def transpose(self, inner: bool = True) -> "Tensor":
        """With `inner`, components that are derivatives are transposed too."""
        rows = self.components
        flipped = Tensor([rows] if rows.ndim == 1 else rows[0] if len(rows) == 1 else rows.T)
        return flipped.applyfunc(lambda x: x.T if inner and isinstance(x, Derivative) else x)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    def diagonal(self) -> "Tensor":
        return Tensor(self.components.diagonal())

    def trace(self) -> Any:
        return Add(*self.diagonal())

    def dot(self, other: "Tensor") -> Any:
        left, right = self.components, other.components
        if left.ndim == 1 and right.ndim == 2 and len(right) == 1:  # A column times a row.
            left = left[:, None]
        elif left.ndim == 2 and right.ndim == 1 and len(left) == 1:
            left = left[0]
        if left.shape[-1] != right.shape[0]:
            raise ValueError(f"the shapes {self.shape} and {other.shape} have no product")
        found = np.dot(left, right)
        return Tensor(found) if isinstance(found, np.ndarray) else movable(found)

    def _paired(self, other: Any, combine: Callable[[Any, Any], Any]) -> "Tensor":
        if not isinstance(other, Tensor):
            return self.applyfunc(lambda x: combine(x, other))
        if not self.fits(other):
            raise ValueError(f"a tensor of shape {self.shape} cannot be added to {other.shape}")
        return Tensor(combine(self.components, other.components.reshape(self.shape)))

    def __add__(self, other: Any) -> "Tensor":
        return self._paired(other, operator.add)

    def __sub__(self, other: Any) -> "Tensor":
        return self._paired(other, operator.sub)

    def __rsub__(self, other: Any) -> "Tensor":
        return (-self)._paired(other, operator.add)

    def __neg__(self) -> "Tensor":
        return self.applyfunc(operator.neg)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, sympy.MatrixBase):
            other = Tensor(other.tolist())
        return self.dot(other) if isinstance(other, Tensor) else self.applyfunc(lambda x: x * other)

    def __rmul__(self, other: Any) -> Any:
        return (
            Tensor(other.tolist()) * self if isinstance(other, sympy.MatrixBase) else self * other
        )

    def __truediv__(self, other: Any) -> "Tensor":
        return self.applyfunc(lambda x: x / other)

    __radd__, __matmul__ = __add__, dot

    def div(self, shift: Any = None, order: int | None = None) -> Any:
        return div(self, shift, order)

    def grad(self, shift: Any = None, order: int | None = None) -> "Tensor":
        return grad(self, shift, order)

    def curl(self, shift: Any = None, order: int | None = None) -> "Tensor":
        return curl(self, shift, order)

    def laplacian(self, shift: Any = None, order: int | None = None) -> "Tensor":
        found: Tensor = laplace(self, shift, order)
        return found

    @property
    def laplace(self) -> "Tensor":
        return self.laplacian()


def as_matrix(tensor: Tensor) -> Any:
    return sympy.ImmutableMatrix(tensor.components.tolist())


def _shape_of(components: Any) -> tuple[int, ...]:
    is_nested = isinstance(components, list | tuple | np.ndarray)
    return (len(components), *_shape_of(components[0])) if is_nested else ()


class VectorFunction(Tensor):
    """One field per axis, each half a cell up along its own unless `staggered` says otherwise."""

    _kind: Any = Function

    def __init__(self, name: str, grid: Grid, *, staggered: Any = None, **options: Any) -> None:
        self.name, self.grid = checked_name(name), grid
        places = grid.dimensions if staggered is None else staggered
        pairs = zip(grid.dimensions, places, strict=True)
        super().__init__(
            [self._kind(f"{name}_{d}", grid, staggered=s, **options) for d, s in pairs]
        )


class VectorTimeFunction(VectorFunction):
    _kind = TimeFunction


class TensorFunction(Tensor):
    """A field per pair of axes: at the nodes on the diagonal, and elsewhere up along both."""

    _kind: Any = Function

    def __init__(
        self,
        name: str,
        grid: Grid,
        *,
        symmetric: bool = True,
        diagonal: bool = False,
        staggered: Any = None,
        **options: Any,
    ) -> None:
        self.name, self.grid = checked_name(name), grid
        rows: list[list[Any]] = [[0] * grid.dim for _ in range(grid.dim)]
        for a, b in np.ndindex(grid.dim, grid.dim):
            first, second = grid.dimensions[a], grid.dimensions[b]
            place = Staggering.NODE if a == b else (first, second)
            if symmetric and b < a:
                rows[a][b] = rows[b][a]
            elif a == b or not diagonal:
                place = place if staggered is None else staggered[a][b]
                rows[a][b] = self._kind(f"{name}_{first}{second}", grid, staggered=place, **options)
        super().__init__(rows)


class TensorTimeFunction(TensorFunction):
    _kind = TimeFunction


def _axes(x: Any) -> list[Dimension]:
    return x._dimensions() if isinstance(x, Tensor) else space_dimensions_of(sympy.sympify(x))


def _shift(shift: Any, *index: int) -> Any:
    """It is one number for all, or has one for each component and axis."""
    for k in index[-_depth(shift) :] if _depth(shift) else ():
        shift = shift[k]
    return shift


def _depth(shift: Any) -> int:
    return 1 + _depth(shift[0]) if isinstance(shift, tuple) else 0


def _is_matrix(x: Any) -> bool:
    return isinstance(x, Tensor) and len(x.shape) > 1


def _partials(
    rows: Any, axes: list[Dimension], degree: int, shift: Any, order: int | None
) -> list[list[Any]]:
    """In each row, the derivative of item `k` along axis `k`."""
    return [
        [along(item, axes[k], degree, _shift(shift, n, k), order) for k, item in enumerate(row)]
        for n, row in enumerate(rows)
    ]


def grad(x: Any, shift: Any = None, order: int | None = None) -> Tensor:
    """Of a vector `v`, the matrix whose component `[a, b]` is that of `v[a]` along `b`."""
    if _is_matrix(x):
        raise TypeError("a matrix has no gradient here")
    axes, items = _axes(x), x if isinstance(x, Tensor) else [x]
    rows = _partials([[item] * len(axes) for item in items], axes, 1, shift, order)
    return Tensor(rows if isinstance(x, Tensor) else rows[0])


def div(x: Any, shift: Any = None, order: int | None = None) -> Any:
    """Of a matrix, that of each column; of a scalar, the sum of its first derivatives."""
    axes = _axes(x)
    rows = x.components.T if _is_matrix(x) else [x if isinstance(x, Tensor) else [x] * len(axes)]
    sums = [Add(*row) for row in _partials(rows, axes, 1, shift, order)]
    return Tensor(sums) if _is_matrix(x) else sums[0]


def curl(x: Any, shift: Any = None, order: int | None = None) -> Tensor:
    if not isinstance(x, Tensor) or x.shape != (3,):
        raise TypeError("only a vector in three dimensions has a curl")
    slopes = grad(x, shift, order)
    return Tensor([slopes[b, a] - slopes[a, b] for a, b in ((1, 2), (2, 0), (0, 1))])


def laplace(x: Any, shift: Any = None, order: int | None = None) -> Any:
    """Of a matrix, the vector that sums in each row the second derivative of item `k` along `k`."""
    axes, items = _axes(x), x if isinstance(x, Tensor) else [x]
    rows = x.components if _is_matrix(x) else [[item] * len(axes) for item in items]
    sums = [Add(*row) for row in _partials(rows, axes, 2, shift, order)]
    return Tensor(sums) if isinstance(x, Tensor) else sums[0]


def diag(x: Any, size: int | None = None) -> Tensor:
    """The matrix with `x`, or the components of the vector `x`, on its diagonal."""
    items = list(x) if isinstance(x, Tensor) else [x] * (size or len(_axes(x)))
    return Tensor(
        [[item if a == b else 0 for b in range(len(items))] for a, item in enumerate(items)]
    )
