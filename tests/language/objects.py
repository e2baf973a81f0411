"""Python's data model: attributes, special methods, classes and identity."""

import enum
import functools
import math
import numbers
import types
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tests.language import call
from tests.support import sample

A, FLAGS = sample(6), np.array([1, 0, 2, 1, 1], np.uint8)


class Cell(enum.IntEnum):
    FLUID = 0
    WALL = 1
    INLET = 2

    @property
    def is_solid(self):
        return self is Cell.WALL


class Scheme(enum.Enum):
    UPWIND = 1
    CENTRAL = 2

    def __lt__(self, other):
        return self.value > other.value


class Side(enum.IntFlag):
    LEFT = 1
    RIGHT = 2


class Rate(float, enum.Enum):
    SLOW = 0.5


class Mode(enum.StrEnum):
    WRAP = "wrap"


@call(FLAGS, 1)
@call(FLAGS, 3)
def int_enum_is_its_integer(flags, k):
    walls = sum(1 for x in flags if x == Cell.WALL)
    return (
        walls,
        (k == Cell.WALL, k != Cell.WALL, k < Cell.INLET, k in (Cell.FLUID, Cell.WALL)),
        {Cell.FLUID: 5, Cell.WALL: 6}.get(k, -1),
        (k + Cell.INLET, -Cell.WALL, Cell.INLET**k, Cell.WALL / 2, 1.5 * Cell.INLET),
        (int(Cell.WALL), float(Cell.WALL), bool(Cell.FLUID), max(k, Cell.INLET)),
        (math.sqrt(Cell.INLET), [4, 5, 6][Cell.INLET], list(range(Cell.INLET))),
        (Cell.WALL.is_solid, Cell.INLET.name, Cell.INLET.value, len(Cell), Cell["WALL"]),
    )


@call(FLAGS)
def numpy_takes_a_member_for_a_typed_number(flags):
    out = np.zeros((Cell.INLET, len(flags)), np.uint8)
    out[Cell.WALL, : Cell.INLET] = Cell.INLET
    out[0, flags == Cell.WALL] = Cell.WALL
    return (
        out,
        flags + Cell.WALL,
        Cell.WALL - flags[0],
        flags.astype("f4") * Rate.SLOW,
        np.where(flags > 1, Cell.INLET, flags),
        np.full(3, Cell.WALL),
        np.array([Cell.WALL, Cell.INLET]),
        np.isin(flags, (Cell.FLUID, Cell.INLET)),
        out.sum(axis=Cell.WALL),
    )


@call(A)
def member_depends_on_the_path(a):
    state, total = Cell.FLUID, 0
    for x in a:
        state = Cell.WALL if x > 0 else Cell.INLET if state == 1 else state
        total += state * 10 + (state is Cell.WALL)
    return state, total, a[state]


@call(FLAGS, Scheme.UPWIND, 1)
@call(FLAGS, Scheme.CENTRAL, 2)
def other_enums(flags, scheme, k):
    both = Side.LEFT | Side.RIGHT
    return (
        (scheme == k, flags[0] == scheme, scheme is Scheme.UPWIND, scheme != Scheme.UPWIND),
        (scheme < Scheme.UPWIND, Scheme.UPWIND > scheme, min(Scheme.UPWIND, Scheme.CENTRAL)),
        (both, k & Side.LEFT, flags & both, flags[0] & Side.LEFT, Side.LEFT in both),
        (Rate.SLOW * k, Mode.WRAP == "wrap", "ra" in Mode.WRAP, f"{scheme} {Mode.WRAP}"),
    )


class Vec(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        if not isinstance(other, Vec):
            return NotImplemented
        return Vec(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return Vec(self.x + other, self.y + other)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __neg__(self):
        return Vec(-self.x, -self.y)

    def __abs__(self):
        return math.sqrt(self @ self)

    def __lt__(self, other):
        return self.y < other.y

    def __eq__(self, other):
        return self.x == other[0]

    def __bool__(self):
        return bool(self.x > 2)

    def __contains__(self, item):
        return self.x < item < self.y

    def __call__(self, t):
        return self.x + self.y * t


Pair = namedtuple("Pair", "low high")


@call(Vec(1.0, 2.0), Vec(3.0, 1.0), A)
def named_tuple_has_its_own_operators(p, q, a):
    total = Vec(0.0, 0.0)
    for _ in a:
        total += p * 2
    return (
        (p + q, 1 + p, 3 * p, a[0] * p, -p, abs(p), p @ q, sum([p, q]), total, p(2.0)),
        (p < q, p > q, p <= q, p == (1.0, 9.0), (1.0, 9.0) == p, p != q, max(p, q)),
        (bool(p), 1 if q else 0, 1.5 in p, Vec(1.0, 2.0) * 2, sorted([p, q]), (p,) == (q,)),
    )


@call(Vec(1.0, 2.0), 2.0, raises=TypeError)
def both_operands_decline(p, k):
    return p - k


@call(Pair(1, 2.0), A)
def named_tuple_inherits_the_rest(p, a):
    return p + p, p * 2, (0,) + p, p == (1, 2), p < (1, 3), p.index(2), a[:2] * p, p._asdict()  # noqa: RUF005


class Scaled(Pair):
    __slots__ = ()
    unit = 10

    def __new__(cls, low, high):
        return super().__new__(cls, low * 2, high * 2)


class Reversed(Pair):
    def __getitem__(self, k):
        return self.low if k else self.high


@call(Reversed(1, 2))
def named_tuple_that_reads_its_own_way(p):
    return p[0], p.low


class Base:
    gain = 2.0

    def __init__(self, **own):
        vars(self).update(own)

    def activation(self, x):
        return x * self.gain

    @staticmethod
    def plain(x, y=5.0):
        return x + y

    @classmethod
    def of_class(cls):
        return cls.gain

    @property
    def shadowed(self):
        return -1

    @property
    def optional(self):
        raise AttributeError("optional")

    def __getitem__(self, k):
        return self.data[k + 1]

    def __setitem__(self, k, value):
        self.data[k + 1] = value

    def __len__(self):
        return len(self.data) - 2

    def __index__(self):
        return 1

    def __rsub__(self, other):
        return "base"

    def __sub__(self, other):
        return "left"


class Derived(Base):
    gain = 3.0

    def __rsub__(self, other):
        return "derived"


@call(Base(), A)
@call(Derived(), A)
@call(Base(activation=np.tanh, gain=7.0, shadowed=4, plain=np.sin, extra=1), A)
def lookups_follow_the_instance_and_its_classes(layer, a):
    return (
        (layer.activation(a), layer.plain(a), layer.of_class(), layer.shadowed, Base.plain(1)),
        (hasattr(layer, "extra"), hasattr(layer, "optional"), getattr(layer, "extra", 0.5)),
        (isinstance(layer, Derived), type(layer) is Base, issubclass(type(layer), Base)),
        Base.activation(layer, 1.0),
    )


@call(Base(data=A), Derived(data=A[:2] + 1), A + 2)
def objects_have_operators(grid, empty, a):
    grid[0] = grid[1] + a[grid]
    return len(grid), bool(grid), not empty, grid - empty, empty - grid, 1 - grid, grid == empty


class Total:
    def __get__(self, instance, owner):
        return instance.u.sum()


class Model:
    described = Total()

    def __init__(self):
        self.u, self.table = np.ones(5), {"dt": 0.5}

    @functools.cached_property
    def total(self):
        return self.u.sum()

    @functools.cached_property
    def rank(self):
        return len(set(self.u.tolist()))

    def __getattr__(self, name):
        if name == "mean":
            return self.u.mean()
        raise AttributeError(name)


@call(Model(), 3)
@call(Model(), 0)
def attributes_are_computed_where_they_are_read(model, steps):
    seen = model.rank + 0.0
    for step in range(steps):
        model.u[:] += 1
        if step:
            seen += model.total + model.mean + model.described
    return seen, hasattr(model, "mean"), hasattr(model, "median")


class Settings:
    def __init__(self, **items):
        self._items = items

    def __getattr__(self, name):
        try:
            return vars(self)["_items"][name]
        except KeyError:
            raise AttributeError(name) from None


@call(Settings(dt=0.25), A)
def stored_items_serve_as_attributes(settings, a):
    for i in range(len(a)):
        a[i] += settings.dt


DEFAULT, TABLE, SENTINEL = "nearest", np.ones(3), Base()


@call(A, A, SENTINEL, [1], DEFAULT)
@call(A, A + 1, Base(), [1], "linear")
@call(TABLE[:], A, np.sin, [1], DEFAULT)
def identity(x, y, marker, items, mode):
    def inner():
        pass

    return (
        (x is y, x is TABLE, x is np.asarray(x), x + 1 is x, x in [x], (x[0] > 0) is np.True_),
        (marker is np.sin, marker is None, mode is DEFAULT, items is list(items), inner is inner),
    )


@call(3, A)
@call(2, A)
def equality_of_other_values(k, a):
    text = "ab" if a[0] > 0 else "bc"
    return (
        (slice(0, k) == slice(0, 3), slice(k) != slice(3), (k, None) == (3, None), k == "3"),
        ([k] == (3,), k == None, text in "abc", (a, 1) == (a, 1), (1, a) == (2, a)),  # noqa: E711
    )


@call(A, 1.5)
def classes_of_values(a, x):
    def inner():
        pass

    return (
        (isinstance(inner, Callable), isinstance(inner, types.FunctionType), hasattr(inner, "x")),
        (isinstance(x, numbers.Real), isinstance(a, Sequence), isinstance(x, int | float)),
        (isinstance(a[0], float), isinstance((y for y in a), list), hasattr(a, "shape")),
    )


@call(A, True)
@call(A[:3], False)
def fold_starts_from_none(a, strict):
    pairs = [x + y for x, y in zip(a, A, strict=strict)]
    return functools.reduce(lambda best, x: 0 if best is None else best + 1, a, None), pairs


class Declining:
    def __add__(self, other):
        return NotImplemented

    def __radd__(self, other):
        return "reflected"


@call(Declining(), Vec(1.0, 2.0))
def declined_operator_goes_to_the_other_operand(other, p):
    return p + other


class Metres(float):
    pass


@call(Metres(2.0), Base())
def numpy_takes_only_numbers_for_scalars(length, other):
    return np.isscalar(length), np.isscalar(other), np.isscalar(Cell.WALL), np.isscalar(Mode.WRAP)
