"""Runs cases with either package: many to an operator, or far quicker, from their stencils."""

import functools
import math
import zlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import sympy

Answer = list[float] | str  # The values that a case writes, or why it has none.

_CASES_PER_OPERATOR = 25
_STEPS, _MIDDLE = 13, 16
_SPACINGS = {"h_x": 0.5, "h_y": 2.0, "h_z": 1.25, "dt": 0.25}


class _Names(dict[str, Any]):
    """Makes fields as a case names them: `f_xy_4` is staggered along x and y, and of order 4.

    For a place, `0` is no staggering and `n` is `NODE`.
    """

    def __init__(self, fd: ModuleType, axes: str, is_program: bool) -> None:
        super().__init__({name: getattr(fd, name) for name in dir(fd)})
        self._fd, self.outputs, self._count = fd, list[Any](), 0
        shape = (5 if is_program else 2 * _MIDDLE + 1,) * len(axes)
        extent = [_SPACINGS[f"h_{axis}"] * (shape[0] - 1) for axis in axes]
        self._grid = grid = fd.Grid(shape=shape, extent=tuple(extent), dtype=np.float64)
        self._point = [[x * 0.493 for x in extent]]

        class Middle(fd.SubDomain):
            name = "middle"

            def define(self, dimensions: Any) -> Any:
                return dict.fromkeys(dimensions, ("middle", _MIDDLE, _MIDDLE))

        self.update(zip(axes, grid.dimensions, strict=True))
        self.update(
            sympy=sympy,
            half=sympy.S.Half,
            C=fd.Constant(name="C", value=1.5, dtype=np.float64),
            N=fd.Constant(name="N", value=3, dtype=np.int32),
            source=self._points("source"),
            Step=fd.Eq,
            out=lambda place: self._output(fd.Function, staggered=self._staggering(place)),
            timed=lambda place: self._output(
                fd.TimeFunction, staggered=self._staggering(place), time_order=2, save=_STEPS
            ),
            vector=lambda: self._output(fd.VectorFunction),
            matrix=lambda symmetric: self._output(fd.TensorFunction, symmetric=symmetric),
            receiver=lambda: self._kept(self._points(self._fresh_name())),
        )
        self["source"].data[:] = 3
        if not is_program:
            self["Eq"] = functools.partial(fd.Eq, subdomain=Middle(grid=grid))

    def _fresh_name(self) -> str:
        self._count += 1
        return f"out{self._count}"

    def _kept(self, field: Any) -> Any:
        self.outputs += _components(field)
        return field

    def _output(self, kind: Any, **options: Any) -> Any:
        return self._kept(kind(name=self._fresh_name(), grid=self._grid, **options))

    def _points(self, name: str) -> Any:
        coordinates = np.array(self._point)
        return self._fd.SparseTimeFunction(
            name=name, grid=self._grid, npoint=1, nt=_STEPS, coordinates=coordinates
        )

    def _staggering(self, place: str) -> Any:
        nodes = {"0": None, "n": self._fd.NODE}
        return nodes[place] if place in nodes else tuple(self[axis] for axis in place)

    def __missing__(self, name: str) -> Any:
        fd, (letter, *traits) = self._fd, name.split("_")
        timed = {"time_order": 2, "save": _STEPS}
        kind, options = {
            **dict.fromkeys("fgpq", (fd.Function, {})),
            **dict.fromkeys("ij", (fd.Function, {"dtype": np.int32})),
            **dict.fromkeys("uvwab", (fd.TimeFunction, timed)),
            **dict.fromkeys("cd", (fd.TimeFunction, {"time_order": 2})),
            "V": (fd.VectorFunction, {}),
            "W": (fd.VectorTimeFunction, timed),
            "S": (fd.TensorFunction, {}),
            "T": (fd.TensorFunction, {"symmetric": False}),
        }[letter]
        if len(traits) == 2:
            options = options | {"staggered": self._staggering(traits[0])}
        order = int(traits[-1]) if traits else 1
        self[name] = made = kind(name=name, grid=self._grid, space_order=order, **options)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        for field in _components(made):
            low, high = {"i": (-30, 30), "j": (2, 8)}.get(letter, (1, 2))
            field.data[:] = random.uniform(low, high, field.shape)
        return made if traits else self._kept(made)


def _components(x: Any) -> list[Any]:
    return (
        [x] if hasattr(x, "space_dimensions") and not hasattr(x, "trace") else [*dict.fromkeys(x)]
    )


def _digest(field: Any) -> float:
    """One number that any wrong value would change."""
    data = np.array(field.data)
    if hasattr(field, "coordinates"):
        return float(data[_STEPS // 2, 0])
    return float((data * np.random.default_rng(0).uniform(1, 2, data.shape)).sum())


def _value(x: Any, numbers: dict[str, float]) -> float:
    """Of an expression with no derivative left, in the middle of the grid."""
    if x.is_Symbol:
        return numbers[x.name]
    if not x.args:
        return float(x)
    if hasattr(x, "data"):
        cells = numbers | dict.fromkeys(_SPACINGS, 1.0)
        pairs = zip(x.args, x.function.args, x.dimensions, strict=True)
        index = [_value(i, cells) - _value(home, cells) + cells[d.name] for i, home, d in pairs]
        assert all(k.is_integer() for k in index), x
        return float(x.function.data[tuple(map(int, index))])
    parts = [_value(part, numbers) for part in x.args]
    if isinstance(x, sympy.Add | sympy.Mul):
        return sum(parts) if isinstance(x, sympy.Add) else math.prod(parts)
    name = type(x).__name__
    return float(
        {"Pow": pow, "Abs": abs, "Max": max, "Min": min}.get(name, vars(math).get(name))(*parts)
    )


def _from_stencils(equation: Any) -> None:
    numbers = (
        dict.fromkeys("xyz", float(_MIDDLE)) | _SPACINGS | {"time": float(_STEPS // 2), "C": 1.5}
    )
    written = equation.evaluate
    for x in written if isinstance(written, list) else [written]:
        sides = zip(x.lhs, x.rhs, strict=True) if hasattr(x.lhs, "trace") else [(x.lhs, x.rhs)]
        for lhs, rhs in sides:
            middle = tuple(int(numbers[d.name]) for d in lhs.function.dimensions)
            lhs.function.data[middle] = _value(sympy.S(rhs), numbers)


def _together(fd: ModuleType, axes: str, cases: Sequence[str], compiles: bool) -> list[Answer]:
    is_program = _is_program(cases[0])
    names, equations, results = _Names(fd, axes, is_program), list[Any](), list[Any]()
    for case in cases:
        names.outputs = []
        try:
            made = eval(case, {"abs": abs}, names)
            if compiles:
                equations += made if isinstance(made, list) else [made]
            else:
                _from_stencils(made)
            results.append(names.outputs)
        except Exception as error:
            results.append(repr(error)[:200])
    if equations:
        options = {"opt": "noop"} if fd.__name__ == "devito" and not is_program else {}
        steps = {"time_m": _STEPS // 2, "time_M": _STEPS // 2 + 3 * is_program}
        fd.Operator(equations, **options).apply(dt=_SPACINGS["dt"], **steps)
    return [x if isinstance(x, str) else [*map(_digest, x)] for x in results]


def _is_program(case: str) -> bool:
    return case.startswith("[")


def answers(fd: ModuleType, axes: str, cases: Sequence[str], compiles: bool) -> list[Answer]:
    if not cases:
        return []
    size = 1 if _is_program(cases[0]) else _CASES_PER_OPERATOR
    if len(cases) <= size or not compiles:
        try:
            return _together(fd, axes, cases, compiles)
        except Exception as error:
            if len(cases) == 1:
                return [repr(error)[:200]]
            size = -(-len(cases) // 2)
    batches = (cases[k : k + size] for k in range(0, len(cases), size))
    return [answer for batch in batches for answer in answers(fd, axes, batch, compiles)]


def agree(expected: Answer, actual: Answer) -> bool:
    """Devito rounds its weights to nine digits."""
    if isinstance(expected, str) or isinstance(actual, str) or len(expected) != len(actual):
        return False
    return bool(np.allclose(actual, expected, rtol=2e-6, atol=2e-6))
