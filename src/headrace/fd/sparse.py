"""Points off the grid: sources that inject into fields, and receivers that sample them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import sympy

from headrace.fd.dimensions import Dimension, checked_name, whole_number
from headrace.fd.equations import Eq, as_dimensions, users_line
from headrace.fd.expressions import Leaf, accesses_in
from headrace.fd.fields import Function, Timed
from headrace.fd.grid import Grid
from headrace.fd.tensors import Tensor
from headrace.ir import Source

_ROUNDING_ALLOWED = 4  # Units in the last place by which a point on an edge may miss it.


@dataclass(frozen=True)
class Injection:
    """Adds `rhs`, by multilinear weights, to `lhs` at the corners of each point's cell."""

    points: "SparseFunction"
    lhs: Any
    rhs: Any
    implicit_dims: tuple[Dimension, ...]
    source: Source = field(default_factory=users_line)


@dataclass(frozen=True)
class Interpolation:
    """Sets `lhs`, or adds to it, the multilinear mean of `rhs` over each point's cell."""

    points: "SparseFunction"
    lhs: Any
    rhs: Any
    implicit_dims: tuple[Dimension, ...]
    increments: bool
    source: Source = field(default_factory=users_line)


class SparseFunction(Function):
    """A value at each of `npoint` places, which `coordinates.data` holds."""

    grid: Grid
    coordinates: Function

    def __new__(
        cls,
        name: str,
        grid: Grid,
        npoint: int | None = None,
        *,
        coordinates: Any = None,
        space_order: int = 0,
        dtype: Any = None,
    ) -> Self:
        return cls._at_points(name, grid, {}, npoint, coordinates, space_order, dtype)

    @classmethod
    def _at_points(
        cls,
        name: str,
        grid: Grid,
        leading: dict[Dimension, int],
        npoint: int | None,
        coordinates: Any,
        space_order: int,
        dtype: Any,
    ) -> Self:
        if not isinstance(grid, Grid):
            raise TypeError(f"{name} needs a grid")
        if isinstance(coordinates, Function):  # They share it, and its dimension of points.
            table, given = coordinates.function, None
            npoint = table.shape[0] if npoint is None else npoint
        else:
            table, given = None, coordinates
            npoint = len(given) if npoint is None and given is not None else npoint
        shape = whole_number(npoint, f"npoint of {name}"), grid.dim
        if table is None:
            real = np.float32 if grid.dtype is np.float32 else np.float64
            axes = Dimension(f"p_{checked_name(name)}"), Dimension("d")
            table = Function(f"{name}_coords", dimensions=axes, shape=shape, dtype=real)
        found = table.shape if given is None else np.shape(given)
        if math.prod(found) != math.prod(shape) or found[1:] not in ((), (grid.dim,)):
            raise ValueError(f"{name} needs coordinates of shape {shape}, not {found}")
        if given is not None:
            table.data[...] = np.reshape(given, shape)
        dimensions, extents = (*leading, table.dimensions[0]), (*leading.values(), shape[0])
        self = cls._make(name, grid, dimensions, extents, dtype, space_order, None)
        self.coordinates, self.npoint = table, shape[0]
        return self

    @property
    def coordinates_data(self) -> Any:
        return self.coordinates.data

    def inject(self, field: Any, expr: Any, implicit_dims: Any = None) -> list[Injection]:
        """Equations that add `expr` to `field`. Both may be tensors, or tuples of equal length."""
        fields = field if isinstance(field, tuple | list) else [field]
        values = expr if isinstance(expr, tuple | list) else [expr] * len(fields)
        if len(fields) != len(values):
            raise ValueError(f"{self.name} injects {len(values)} values into {len(fields)} fields")
        parts = [x for pair in zip(fields, values, strict=True) for x in Eq(*pair).components()]
        if not all(isinstance(x.lhs, Leaf) for x in parts):
            raise TypeError(f"{self.name} can inject into a field, not into {field}")
        self._require_own_points(sympy.Tuple(*(x.rhs for x in parts)))
        return [Injection(self.function, x.lhs, x.rhs, as_dimensions(implicit_dims)) for x in parts]

    def interpolate(
        self, expr: Any, increment: bool = False, implicit_dims: Any = None
    ) -> list[Interpolation]:
        """Equations that store `expr` at the points, or with `increment`, add it."""
        if isinstance(expr, Tensor):
            raise TypeError(f"{self.name} holds one number per point, so it cannot take a tensor")
        self._require_own_points(value := sympy.sympify(expr, strict=True))
        return [Interpolation(self.function, self, value, as_dimensions(implicit_dims), increment)]

    def _require_own_points(self, expr: Any) -> None:
        for access in accesses_in(expr):
            other = access.function
            if isinstance(other, SparseFunction) and other.dimensions[-1] in (
                access.free_symbols - {self.dimensions[-1]}
            ):
                raise ValueError(
                    f"{other.name} is not at the points of {self.name}; "
                    f"make it with coordinates={self.name}.coordinates"
                )

    def require_inside(
        self, grid: Grid, coordinates: Function, spacings: Mapping[str, Any]
    ) -> None:
        """`spacings` are those that the run takes from elsewhere than the grid's extent."""
        places, low = coordinates.memory.glance(), np.array(grid.origin)
        axes = zip(grid.spacing_symbols, grid.shape, grid.extent, strict=True)
        high = low + [
            float(spacings[str(h)]) * (n - 1) if str(h) in spacings else extent
            for h, n, extent in axes
        ]
        slack = _ROUNDING_ALLOWED * np.finfo(places.dtype).eps * np.maximum(abs(low), abs(high))
        is_inside = ((places >= low - slack) & (places <= high + slack)).all(axis=1)
        if not is_inside.all():
            k = int(np.argmin(is_inside))
            raise ValueError(
                f"point {k} of {self.name} is at {tuple(places[k].tolist())}, outside the grid, "
                f"which spans {tuple(low.tolist())} to {tuple(high.tolist())}"
            )


class SparseTimeFunction(SparseFunction, Timed):
    """A series of `nt` values at each of `npoint` places."""

    def __new__(
        cls,
        name: str,
        grid: Grid,
        npoint: int | None = None,
        nt: int | None = None,
        *,
        coordinates: Any = None,
        time_order: int = 1,
        time_dim: Dimension | None = None,
        space_order: int = 0,
        dtype: Any = None,
    ) -> Self:
        steps = whole_number(nt, f"nt of {name}", 1)
        time: dict[Any, int] = {time_dim or getattr(grid, "time_dim", None): steps}
        self = cls._at_points(name, grid, time, npoint, coordinates, space_order, dtype)
        self.nt, self.time_order = steps, whole_number(time_order, f"the time order of {name}")
        return self
