"""What a program of any style may have besides: odd bytes, extreme numbers, exceptions."""

from tests.differential.data import OUT_OF_RANGE
from tests.differential.exactness import LARGEST
from tests.differential.objects import Objects
from tests.differential.phrases import Phrases, block


class Bytes(Phrases):
    """Arguments that are byte-swapped or misaligned, and the operations that can tell."""

    LAYOUTS = (*Phrases.LAYOUTS[4:], *["misaligned", "packed"] * 2)

    @classmethod
    def dtype_argument(cls, rng, dtype):
        return f'swapped("{dtype}")' if rng.random() < 0.55 else f'"{dtype}"'

    def dtype(self, name):
        own = self.arrays[name].dtype
        return self.pick(
            *(f"np.{own.name}", f"np.{own.name}", f'"{own.newbyteorder(">").str}"'),
            *(f"{self.array()}.dtype", f"{name}.dtype.newbyteorder()"),
        )

    def converted(self):
        """It is the array itself, a view or a copy, by the array's bytes."""
        name = self.array()
        return self.pick(
            f"np.asarray({name}, {self.dtype(name)})",
            f"np.{self.pick('asarray', 'ascontiguousarray', 'array', 'ravel')}({name})",
            f"np.{self.pick('zeros_like', 'ones_like', 'copy', 'sort', 'flip')}({name})",
            f"np.zeros({name}.shape, {self.dtype(name)})",
            f"{name}.astype({self.dtype(name)}{self.pick('', ', copy=False')})",
            f"{name}.{self.pick('copy()', 'reshape(-1)', 'T', 'real', 'byteswap()')}",
            f"{name}.view({self.dtype(name)})",
            f"{name}.view('{self.pick('<', '>')}u{self.arrays[name].itemsize}')",
        )

    def fact(self):
        name = self.array()
        return self.pick(
            f"{name}.dtype.isnative",
            f"{name}.dtype.byteorder == '>'",
            f"{name}.dtype == {self.dtype(name)}",
            f"{self.converted()}.dtype.isnative",
        )

    def statement(self):
        return self.pick(
            *[super().statement] * 5,
            *[lambda: f"{self.pick('u', 'v', 'w')} = {self.converted()}"] * 2,
            lambda: f"{self.converted()}[{self.pick(0, -1, '1:')}] += 1",
            lambda: f"t = 2 * t + ({self.fact()})",
        )


class _Rounding(Phrases):
    """NumPy may fuse the operations inside a complex product, so these have none."""

    MAY_ROUND, RARE_DTYPES = True, ()

    def value(self, frame, depth=2):
        if depth == 0 or self.chance(0.75):
            return super().value(frame, depth)
        x, y = self.value(frame, depth - 1), self.value(frame, depth - 1)
        return self.pick(
            *[f"({x} {sign} {y})" for sign in ("/", "/", "*", "*", "//", "%")],
            f"np.{self.pick('sqrt', 'floor', 'rint')}(1.0 * {x})",
        )


class Extremes(_Rounding):
    """Numbers near the ends of their ranges, and infinities and NaNs."""

    DTYPES = (*["float64", "float32"] * 4, "int64", "int32", "int8", "uint64")

    @classmethod
    def array_argument(cls, rng, dtype, seed):
        reach = rng.choice((-1, -0.9, -0.45, -0.45, 0, 0, 0.45, 0.45, 0.55, 0.85, 1))
        array = super().array_argument(rng, dtype, seed)
        return f"extreme({array}, {reach}, {rng.random() < 0.4}, {seed})"

    def number(self):
        power = self.pick(24, 53, 60, 100, 127, 500, 1000) * self.pick(1, -1)
        return repr(2.0**power) if self.chance(0.4) else super().number()


class Raising(Phrases):
    """Statements that pass in the first call, and raise part of the way through later ones."""

    @classmethod
    def definitions(cls, rng):
        return [*super().definitions(rng), "class Trouble(LookupError):\n    pass"]

    @classmethod
    def arguments(cls, rng):
        traps = {"at": "places(n, seed % 2, seed)", "limit": f"6 if seed % 3 else {LARGEST}"}
        return super().arguments(rng) | traps

    def __init__(self, rng, variables, counters):
        others = {name: x for name, x in variables.items() if name not in ("at", "limit")}
        super().__init__(rng, others, counters)

    def place(self):
        return f"at[{self.pick(*self.counters * 4, '0', '-1')} % len(at)]"

    def value(self, frame, depth=2):
        if depth == 0 or self.chance(0.8):
            return super().value(frame, depth)
        name, value = self.array(), self.value(frame, depth - 1)
        risk = self.pick(
            *[f"{name}[{self.place()}{', 0' * (self.arrays[name].ndim - 1)}]"] * 3,
            f"{OUT_OF_RANGE} // (int({self.place()}) - {OUT_OF_RANGE})",
            f"int(math.sqrt(2 - {self.place()}))",
        )
        gathered = self.pick(f"{value}[at]", f"np.take({value}, at, axis=0)")
        return self.pick(*[f"({value} + {risk})"] * 2, f"checked({value}, limit)", gathered)

    def statement(self):
        name, element = self.array(), f"np.max({self.view([])})"
        error = self.pick("ValueError('too large')", "Trouble", "Trouble(k)")
        sign = self.pick("=", "+=")
        return self.pick(
            *[super().statement] * 9,
            f"if {element} > limit: raise {error}",
            f"assert {self.pick(f'{element} <= limit', f'{self.place()} < 2')}",
            f"{name}[{self.pick('at', self.place)}] {sign} {self.number()}",
            f"{name}[:] {sign} {self.array()}[at]",
            *[self.parallel_loop] * 5,
        )

    def parallel_loop(self):
        """Each iteration keeps to its own rows, and may raise before or after it writes them."""
        name, place = self.array(), "at[row % len(at)]"

        def line():
            target, source = (f"{self.pick(name, self.array())}[row]" for _ in range(2))
            return self.pick(
                f"{target} {self.pick('=', '+=')} {source} + {self.number()}",
                f"{target} {self.pick('=', '+=')} {self.array()}[{place}]",
                f"{target} = {self.array()}[row] * 2",
                f"{target} = checked({source}, limit) - 1",
                f"if np.max({source}) > limit: raise Trouble(row)",
                f"assert {place} < 2",
                f"s += np.sum({source})",
            )

        bounds = self.pick(f"len({name})", f"len({name})", f"len({name}) - 1, 0, -1")
        return block(
            f"for row in range({bounds}):", *(line() for _ in range(self.pick(1, 2, 3, 4)))
        )


class Errstate(_Rounding):
    """Floating-point errors that raise, by `np.errstate` around the call or inside it."""

    RAISES = 0.15

    @classmethod
    def modes(cls, rng):
        kinds = rng.sample(("all", "divide", "divide", "invalid", "over", "under"), 2)
        return {kinds[0]: rng.choice(("raise", "ignore")), kinds[1]: "raise"}

    @classmethod
    def errors(cls, rng):
        return cls.modes(rng) if rng.random() < 0.7 else {}

    def header(self, counter):
        if self.chance(0.7):
            return super().header(counter)
        modes = self.modes(self.rng) if self.chance(0.7) else {"all": "ignore"}
        return [f"with np.errstate({', '.join(f'{x}={mode!r}' for x, mode in modes.items())}):"]


TRAITS = {x.__name__.lower(): x for x in (Objects, Bytes, Extremes, Raising, Errstate)}
