"""Random equations, as Python text in the names that `running.py` provides."""

import random
from collections.abc import Callable, Sequence
from typing import Any

_FUNCTIONS = ("sin", "cos", "tanh", "Abs", "sympy.sin", "sympy.Abs", "abs")
_POSITIVE_FUNCTIONS = ("sqrt", "log", "exp", "sympy.sqrt", "1 / ")
_SCALES = ("2", "0.5", "-1", "C", "x.spacing")


class Generator:
    """Each public method makes a case of one family."""

    def __init__(self, seed: str, axes: str) -> None:
        self._random, self._axes = random.Random(seed), axes
        self._places = ["x", "y", "xy", *(["z", "xz", "yz", "xyz"] if "z" in axes else [])]
        self._start()

    def _start(self) -> None:
        """The fields of a case have few orders, and one spelling of the nodes, as in programs."""
        self._orders = self._pick([[2], [2], [4], [4], [8], [1, 2], [2, 4], [3, 4], [4, 6]])
        self._nodes = self._pick([["0"], ["n"], ["0"], ["n"], ["0", "n"]])
        self._staggering = self._pick([0.0, 0.3, 0.6, 0.6])

    def _pick(self, options: Sequence[Any]) -> Any:
        return self._random.choice(options)

    def _sometimes(self, chance: float) -> bool:
        return self._random.random() < chance

    def _place(self) -> str:
        return self._pick(self._places if self._sometimes(self._staggering) else self._nodes)

    def _output(self) -> str:
        return f"{self._pick(['out', 'timed'])}({self._pick([*self._places, *self._nodes * 2])!r})"

    def _field(self, letters: str = "fguv") -> str:
        return f"{self._pick(letters)}_{self._place()}_{self._pick(self._orders)}"

    def _access(self) -> str:
        field, d = self._field(), self._pick(self._axes)
        if self._sometimes(0.85):
            return field
        if field[0] in "uv" and self._sometimes(0.5):
            return f"{field}.{self._pick(['forward', 'backward'])}"
        return f"{field}.subs({d}, {d} + {self._pick(['1', '-1', '2', 'half'])} * {d}.spacing)"

    def _derivative(self, operand: str) -> str:
        d, e = self._random.sample(self._axes, 2)
        plain = [f"d{d}"] * 8 + [f"d{d}2", f"d{d}d{e}", "laplace", "dt"]
        name = self._pick([*plain, f"d{d}l", f"d{d}r", f"d{d}c"])
        if name in ("laplace", "dt"):
            return f"({operand}).{name}"
        count = self._random.randint(2, 5)
        options = [
            f"x0={d} + {self._pick(['half', '-half', '0', '1'])} * {d}.spacing",
            f"x0={{{e}: {e} + {self._pick(['half', '-half', '0'])} * {e}.spacing}}",
            f"fd_order={self._pick([1, 2, 2, 3, 4])}",
            f"side={self._pick(['left', 'right', 'centered'])}",
            f"weights={[self._random.randint(-4, 4) or 5 for _ in range(count)]}",
        ]
        chosen = {x.split("=")[0]: x for x in options if self._sometimes(0.06)}
        call = f"({', '.join(chosen.values())})" if chosen else ""
        return f"({operand}).{name}{call}{'.T' * self._sometimes(0.1)}"

    def _expression(self, depth: int, has_dimensions: bool = True) -> str:
        """A dimension is left out of derivatives and interpolations, where Devito is at fault."""
        if depth <= 0:
            return self._access()

        def part() -> str:
            return self._expression(self._random.randint(0, depth - 1), has_dimensions)

        def deep() -> str:
            return self._expression(depth - 1, has_dimensions)

        def positive() -> str:
            return self._pick(
                [self._field(), f"{self._field()} {self._pick('+*')} {self._field()}"]
            )

        d = self._pick(self._axes) if has_dimensions else "C"
        forms: list[tuple[float, Callable[[], str]]] = [
            (8, lambda: self._derivative(self._expression(depth - 1, False))),
            (4, lambda: f"({deep()}) * ({part()})"),
            (3, lambda: f"{deep()} {self._pick('+-')} ({part()})"),
            (1, lambda: f"({deep()}) / ({positive()})"),
            (1, lambda: f"{self._pick(_SCALES)} * ({deep()})"),
            (0.4, lambda: f"{self._pick(['2 * ', '-', '0.5 * '])}({part()} - 3 * ({part()}))"),
            (0.5, lambda: f"({deep()}) ** 2"),
            (0.4, lambda: f"{deep()} + {self._pick(['1', 'C'])}"),
            (1, lambda: f"{self._pick(_FUNCTIONS)}({deep()})"),
            (1, lambda: f"{self._pick(_POSITIVE_FUNCTIONS)}({positive()}) * ({deep()})"),
            (0.5, lambda: f"{self._pick(['Max', 'Min'])}({positive()}, {self._field()})"),
            (
                0.4,
                lambda: f"{self._pick([d, f'({d} - 3)', f'(1 - {d})', f'2 * {d}'])} * ({deep()})",
            ),
            (0.2, lambda: f"({deep()}) {self._pick('+*')} {d}"),
            (0.3, lambda: f"({deep()}).evaluate"),
        ]
        weights, makers = zip(*forms, strict=True)
        return self._random.choices(makers, weights)[0]()

    def term(self) -> str:
        self._start()
        return f"Eq({self._output()}, {self._expression(self._pick([1, 2, 2, 3, 3]))})"

    def sparse(self) -> str:
        self._start()
        value = self._expression(self._pick([0, 1, 2]), has_dimensions=False)
        if self._sometimes(0.5):
            return f"receiver().interpolate({value})"
        return f"source.inject({self._output()}, source * ({value}))"

    def solved(self) -> str:
        self._start()
        u, other = self._field("w"), self._field()
        rates = [f"{u}.dt", f"{u}.dt2", f"({other} * {u}).dt", f"{u}.dt2 + {other} * {u}.dt"]
        rates += [f"{other} * {u}.dt", f"{other} * {u}.dt2", f"{u}.dt + {self._field('uv')}.dt"]
        rates += [f"{u}.dt + {u}.forward.laplace", f"{u}.dt + {other} * {u}.forward"]
        rates += [f"{u}.forward.laplace", f"{u}.dt + {u}.dx.dt", f"{u}.dt + {u}.dt.dy"]
        rest = self._expression(self._pick([0, 1, 2]))
        return f"Eq(out({u.split('_')[1]!r}), solve({self._pick(rates)} - ({rest}), {u}.forward))"

    def tensor(self) -> str:
        self._start()
        order = self._pick([2, 4])
        self._orders = [order]

        def options() -> str:
            return self._pick([""] * 6 + [", shift=0.5", ", shift=-0.5", ", shift=0", ", order=2"])

        def made(rank: int, depth: int) -> str:
            if depth == 0:
                return (
                    self._field() if rank == 0 else f"{self._pick(['VW', 'ST'][rank - 1])}_{order}"
                )
            forms = [
                ["div({1}{o})", "({1}).dot({1})", "({2}).trace()", "laplace({0}{o})", "({1})[1]"],
                ["grad({0}{o})", "div({2}{o})", "({1}).laplace", "({2}).laplace", "({2}) * ({1})"],
                ["grad({1}{o})", "({2}).T", "diag({0})", "({1}) * ({1}).T", "({2}) * ({2})"],
            ][rank]
            forms += [f"({{0}}) * ({{{rank}}})", f"{{{rank}}} + {{{rank}}}", f"({{{rank}}}).dy"]
            forms += ["curl({1}{o})"] * (rank == 1 and "z" in self._axes)
            forms += ["({2}).transpose(inner=False)"] * (rank == 2)
            first, *pieces = self._pick(forms).replace("{o}", options()).split("{")
            return first + "".join(
                made(int(x[0]), self._random.randint(0, depth - 1)) + x[2:] for x in pieces
            )

        rank = self._pick([0, 1, 1, 2])
        outputs = [self._output(), "vector()", self._pick(["matrix(True)", "matrix(False)"])]
        return f"Eq({outputs[rank]}, {made(rank, self._pick([1, 2, 3]))})"

    def integers(self) -> str:
        def divisor() -> str:
            return self._pick(["j_0_2", "N", "(j_0_2 + N)", "x", "2", "f_0_2", "j_0_2**2"])

        def made(depth: int) -> str:
            if depth == 0:
                return self._pick(["i_0_2", "i_0_2", "j_0_2", "N", "y", "3", "-1", "1", "f_0_2"])
            forms = ["({}) / {d}"] * 4 + ["{} + {}", "({}) * ({})", "Abs({})", "Max({}, j_0_2)"]
            forms += [
                "floor(({}) / {d})",
                "0.5 * ({})",
                "sympy.Mod(i_0_2[x, y] + y, j_0_2[x, y]) + {}",
            ]
            parts = (made(self._random.randint(0, depth - 1)) for _ in range(2))
            return self._pick(forms).format(*parts, d=divisor())

        return f"Eq(out('0'), {made(self._pick([1, 2, 3]))})"

    def program(self) -> str:
        """Equations that depend on each other, in time and in space."""

        def access(is_written: bool) -> str:
            name = self._pick(names)
            step = self._pick([way, way, way, 0, -way] if is_written else [0, 0, 0, way, -way])
            offsets = [0] * (12 if is_written else 4) + [-1, 1]
            indices = [f"{d} + {self._pick(offsets)}" for d in self._axes]
            indices = [f"{name}.time_dim + {step}"] * (name in "abcd") + indices
            return f"{name}[{', '.join(indices)}]"

        names, way = self._pick(["ab", "cd", "abp", "cdp", "ac", "pq"]), self._pick([1, 1, -1])
        equations = [
            f"Step({access(True)}, 0.5 * {access(False)} + 0.25 * {access(False)} + 1)"
            for _ in range(self._pick([1, 2, 2, 3]))
        ]
        return f"[{', '.join(equations)}]"


FAMILIES = ("term", "sparse", "solved", "tensor", "integers", "program")
COMPILED = ("sparse", "integers", "program")  # The others can be read off their stencils.


def generate(family: str, seed: int, axes: str, count: int) -> list[str]:
    make = getattr(Generator(f"{family} {seed} {axes}", axes), family)
    return list(dict.fromkeys(make() for _ in range(count)))
