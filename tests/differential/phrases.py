"""Random expressions and statements that are likely to suit the variables in hand."""

import textwrap

import numpy as np

from tests.differential.data import LAYOUTS

DTYPES = (*["float64"] * 6, "int64", "int64", "float32", "int32", "int8", "uint8", "bool")

# The slices of one family usually select equally many elements. `#` stands for an integer.
_WHOLE = (":", ":", ":", "::-1")
_FAMILIES = (
    *[_WHOLE] * 7,
    *[("1:", ":-1", "1:", ":-1", "-2::-1", ":0:-1", "1:99")] * 3,
    *[("2:", "1:-1", ":-2", "-2:0:-1")] * 2,
    *[(":#", "0:#", "1:# + 1", "-99:#")] * 2,
    ("#:", "#:99"),
    ("# + 1:", "#:-1"),
    ("#::-1", ":# + 1"),
    ("#:# + 2", "# + 1:# + 3", "# - 1:# + 1", ":2"),
    ("-#:", ":#"),
    ("#:-#", "2 * #:"),
    ("::2", "::-2"),
    ("1::2", ":-1:2"),
    ("#::3",),
    ("::# + 1", "::-# - 1"),
    (":2", "1:3", "-2:", "1::-1"),
    (":1", "-1:", "#:# + 1"),
)

HELPERS = {
    "shifted": "def shifted(p, q=1):\n    return p[q:]",
    "blend": "def blend(p, q, weight=2):\n    return p * weight - q",
    "bump": "def bump(p, q):\n    p += q\n    return p",
    "either": "def either(test, p, q):\n    if test:\n        return p\n    return q",
    "checked": (
        "def checked(p, limit):\n    if np.any(p > limit):\n"
        "        raise OverflowError('too large')\n    return p"
    ),
    "first_above": (
        "def first_above(p, limit):\n    for place in range(len(p)):\n"
        "        if p[place] > limit:\n            return place\n    return -1"
    ),
}


def block(header, *statements):
    return "\n".join([header, *(textwrap.indent(x, "    ") for x in statements)])


class Phrases:
    """A frame is the shape of an expression: for each axis, an extent and slices to take of it."""

    SHAPES = ("n,", "n,", "m,", "n, m", "n, m", "n, m", "n, n", "m, n", "n, m, 3")
    ROWS = (3, 7)  # The range of `n`.
    ALIASES = ("a", "a[::-1]", "a.T", "a[1:]", "a[-1:]", "a[..., ::2]")
    LOOPS = 0.33  # The chance of one more block around a statement.
    DTYPES, RARE_DTYPES, LAYOUTS = DTYPES, ("complex128",), LAYOUTS
    MAY_ROUND = False
    RAISES = 0.03  # The chance that a statement is kept though it raises in the first call.

    @classmethod
    def definitions(cls, rng):
        """What the program's module defines, other than helpers."""
        return []

    @classmethod
    def errors(cls, rng):
        """The keywords of the `np.errstate` around each call."""
        return {}

    @classmethod
    def dtype_argument(cls, rng, dtype):
        return f'"{dtype}"'

    @classmethod
    def array_argument(cls, rng, dtype, seed):
        shape, layout = rng.choice(cls.SHAPES), rng.choice(cls.LAYOUTS)
        return f'data(({shape}), {cls.dtype_argument(rng, dtype)}, "{layout}", {seed})'

    @classmethod
    def arguments(cls, rng):
        """An expression in `n`, `m`, `k` and `seed` for each parameter."""
        values, usual = {}, rng.choice(cls.DTYPES)
        for offset, name in enumerate("abc"):
            dtype = usual if rng.random() < 0.7 else rng.choice(cls.DTYPES + cls.RARE_DTYPES)
            values[name] = cls.array_argument(rng, dtype, f"seed + {10 * offset}")
        if rng.random() < 0.2:
            values["c"] = rng.choice(cls.ALIASES)
        return values | {"k": "k", "s": rng.choice(("2.0", "-1", "np.int32(3)"))}

    def __init__(self, rng, variables, counters):
        self.rng, self.counters = rng, counters
        self.arrays = {x: v for x, v in variables.items() if getattr(v, "ndim", 0)}
        self.numbers = [x for x, v in variables.items() if np.isscalar(v)]
        self.integers = [x for x in self.numbers if type(variables[x]) in (int, np.int64)]

    def pick(self, *options):
        """One of `options`; a function is called only if it is chosen."""
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def chance(self, probability):
        return self.rng.random() < probability

    def array(self):
        return self.pick(*self.arrays)

    def integer(self):
        if self.counters and self.chance(0.75):
            return self.pick(*self.counters, self.counters[-1])
        return self.pick(*self.integers, "1", "2")

    def index(self, extent):
        if not self.counters and self.chance(0.6):
            return str(self.rng.randrange(-extent, extent) if extent else 0)
        i, j = self.integer(), self.integer()
        shifted = (f"{i} - 1", f"{i} + 1", f"-{i}", f"-1 - {i}", f"{i} - {j}", f"{i} + {j}")
        return self.pick(*[i] * 14, *shifted, f"{i} - 1", f"{i} // 2", f"2 * {i}", f"{i} % 3", "0")

    def frame(self, name=None, kept=None):
        kept = self.pick(0, 0.5, 0.7, 1) if kept is None and self.counters else kept
        kept = 0.85 if kept is None else kept
        axes = []
        for extent in self.arrays[name or self.array()].shape:
            if self.chance(kept):
                integer = self.integer()
                axes.append((extent, [x.replace("#", integer) for x in self.pick(*_FAMILIES)]))
        return axes

    def view(self, frame, name=None):
        """A part of an array that broadcasts to `frame`."""
        name = name or self.array()
        shape = self.arrays[name].shape
        if len(shape) > 1 and (shape[0] not in [n for n, _ in frame[:1]] or self.chance(0.15)):
            name, shape = (f"{name}.T", shape[::-1]) if frame else (name, shape)
        keys, rest = [], list(frame)
        for extent in shape:
            extents = [n for n, _ in rest]
            if extent in extents and not (len(shape) - len(keys) > len(rest) and self.chance(0.4)):
                keys += ["None"] * extents.index(extent)
                keys.append(self.pick(*rest[extents.index(extent)][1]))
                rest = rest[extents.index(extent) + 1 :]
            else:
                keys.append(self.index(extent))
        keys += ["None"] * len(rest) * (len(rest) < len(frame))
        return name if set(keys) == {":"} and self.chance(0.8) else f"{name}[{', '.join(keys)}]"

    def number(self):
        return self.pick(*self.numbers, self.integer, "1", "2", "3", "(-1)", "2.0", "0")

    def value(self, frame, depth=2):
        def part():
            return self.value(frame, depth - 1)

        if depth == 0 or self.chance(0.2):
            return self.view(frame) if self.chance(0.8) else self.number()
        return self.pick(
            *[lambda: f"({part()} {self.pick('+', '+', '-', '*')} {part()})"] * 10,
            lambda: f"({part()} {self.pick('%', '%', '//')} {self.pick(3, 5, -4)})",
            lambda: f"{self.pick('-', 'abs', 'np.sign', 'np.square')}({part()})",
            lambda: f"np.{self.pick('minimum', 'maximum')}({part()}, {part()})",
            lambda: f"np.where({self.mask(frame)}, {part()}, {part()})",
            lambda: f"({part()} if {self.condition()} else {part()})",
            lambda: f"{self.view(frame)}.astype(np.{self.pick(*DTYPES)})",
            lambda: f"blend({part()}, {part()})",
            lambda: f"({self.mask(frame)})",
            *[lambda: self.reduction(frame, depth - 1)] * 2,
            lambda: self.of_arrays(frame, part) if frame else self.of_numbers(part),
        )

    def of_arrays(self, frame, part):
        return self.pick(
            lambda: f"{self.view(frame)}.copy()",
            lambda: f"np.roll({part()}, {self.integer()}, {self.pick(0, -1)})",
            lambda: f"np.arange({self.view(frame)}.shape[-1])",
            lambda: f"np.full_like({self.view(frame)}, {self.number()})",
            lambda: f"{part()}[::-1]",
            lambda: f"np.cumsum({part()}, axis={self.pick(0, -1)})",
        )

    def of_numbers(self, part):
        return self.pick(
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"{self.pick('int', 'float')}({part()})",
            lambda: f"first_above({self.view(self.frame(kept=1)[:1])}, {self.number()})",
            lambda: f"sum(e * 2 for e in {self.view(self.frame(kept=1)[:1])})",
            self.size,
        )

    def reduction(self, frame, depth):
        name = self.pick("sum", "sum", "sum", "max", "min", "any")
        extra = self.frame(kept=1)
        if not frame or len(frame) > 2:
            return f"np.{name}({self.value(extra, depth)})"
        axis = self.rng.randint(0, len(frame))
        terms = self.value([*frame[:axis], self.pick(*extra), *frame[axis:]], depth)
        return f"np.{name}({terms}, axis={axis}{self.pick('', '', '', ', keepdims=True')})"

    def mask(self, frame):
        relation = self.pick("<", ">", ">=", "==", "!=")
        return f"{self.view(frame)} {relation} {self.value(frame, 0)}"

    def condition(self):
        return self.pick(
            *[lambda: self.mask([])] * 3,
            lambda: f"{self.integer()} {self.pick('<', '>', '==', '!=', '<=')} {self.number()}",
            lambda: f"{self.integer()} % 2",
            lambda: f"{self.mask([])} {self.pick('and', 'or', 'and not')} {self.mask([])}",
            lambda: f"np.{self.pick('any', 'all')}({self.mask(self.frame(kept=1))})",
            lambda: f"{self.size()} > {self.number()}",
        )

    def size(self):
        name = self.array()
        return self.pick(f"len({name})", f"{name}.shape[-1]", f"{name}.shape[0]")

    def bounds(self):
        n, i = self.size(), self.integer()
        return self.pick(
            *(n, n, n, n, f"1, {n}", f"1, {n}", f"{n} - 1", f"1, {n} - 1", f"{n} - 1, -1, -1"),
            *(f"{n} - 2, 0, -1", f"0, {n}, 2", f"{i}, {n}", f"{i} + 1, {n}", i, "2", "3"),
        )

    def selection(self, name):
        """A key of masks or index arrays."""
        frame = [(n, _WHOLE) for n in self.arrays[name].shape]

        def places(axis, extent):
            return f"{self.view([(extent, _WHOLE)])}.astype(np.int64) % {name}.shape[{axis}]"

        extent = self.pick(*self.arrays[self.array()].shape)
        return self.pick(
            lambda: self.mask(frame),
            lambda: self.mask(frame),
            lambda: self.mask(frame[:1]),
            lambda: f"..., {self.mask(frame[-1:])}",
            lambda: places(0, extent),
            lambda: f"{self.pick(':', '1:', '0')}, {places(1, extent)}",
            lambda: f"{places(0, extent)}, {places(1, extent)}",
            lambda: f"int({self.view([])}) % len({name})",
            "[0, -1, 1]",
        )

    def store(self):
        name = self.array()
        frame = self.frame(name)
        target, value = self.view(frame, name), self.value(frame)
        if frame and self.chance(0.08):
            ufunc = self.pick("add", "subtract", "maximum")
            return f"np.{ufunc}({value}, {self.view(frame)}, out={target})"
        if frame and self.chance(0.05):
            return f"bump({target}, {value})"
        sign = self.pick("=", "=", "=", "=", "+=", "+=", "-=", "*=")
        return f"{target}{'[:]' * (target == name and sign == '=')} {sign} {value}"

    def selected_store(self):
        name = self.array()
        key = self.selection(name)
        value = self.pick(self.number, lambda: f"{self.array()}[{key}] + 1", lambda: self.view([]))
        return f"{name}[{key}] {self.pick('=', '=', '+=')} {value}"

    def array_binding(self):
        name = self.pick("u", "v", "w", self.array)
        old = name if name in self.arrays and self.chance(0.7) else self.array()
        whole = [(n, _WHOLE) for n in self.arrays[old].shape]
        value = self.pick(
            *[lambda: self.value(self.frame(kept=0.9))] * 3,
            *[lambda: f"{old} {self.pick('+', '-', '*')} {self.value(whole, 1)}"] * 3,
            *[lambda: self.view(self.frame(old, 0.8), old)] * 2,
            lambda: self.pick(old, f"{old}.T", f"{old}.copy()", f"shifted({old})"),
            lambda: f"np.{self.pick('zeros_like', 'ones_like')}({old})",
            lambda: f"np.zeros({self.pick(f'{old}.shape', self.size, self.integer)})",
            lambda: f"{old}[{self.selection(old)}]",
            lambda: f"either({self.condition()}, {old}, {self.array()})",
        )
        return f"{name} = {value}"

    def number_binding(self):
        name, value = self.pick("s", "t", "k"), self.value([], self.pick(0, 1, 2))
        if name == "k":
            return self.pick("k += 1", "k -= 1", f"k = {self.index(3)}", f"k = {self.size()} - 1")
        return self.pick(
            *(f"{name} = {value}", f"{name} += {value}", f"{name} += {value}"),
            *(f"{name} = {value} - {name}", f"{name} = max({name}, {value})"),
            f"s, t = t, s + {value}",
        )

    def swap(self):
        x, y = self.pick(
            lambda: (self.array(), self.array()),
            lambda: (self.array(), self.array()),
            lambda: (self.view([]), self.view([])),
        )
        return f"{x}, {y} = {y}, {x}"

    def statement(self):
        return self.pick(
            *[self.store] * 8,
            *[self.array_binding] * 5,
            *[self.number_binding] * 3,
            self.selected_store,
            self.swap,
        )

    def header(self, counter):
        """The lines that open a block; the last is inside it if it is indented."""
        rows = self.view(self.frame(kept=1))
        return self.pick(
            *[lambda: [f"for {counter} in range({self.bounds()}):"]] * 8,
            lambda: [f"for {counter}, row in enumerate({rows}):"],
            lambda: [
                f"{counter} = -1",
                f"while {counter} < {self.pick(2, f'{self.size()} - 1')}"
                f"{self.pick('', lambda: f' and ({self.condition()})')}:",
                f"    {counter} += 1",
            ],
            *[lambda: [f"if {self.condition()}:"]] * 3,
        )

    def results(self):
        names = [x for x in (*self.arrays, "s", "t", "k") if self.chance(0.5)]
        return "return " + ", ".join([*names, self.value(self.frame(), 1)])
