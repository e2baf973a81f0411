"""Narrower kinds of program, which reach the rewrites that a mixed one usually prevents."""

from tests.differential.phrases import Phrases, block


class _Arithmetic(Phrases):
    def value(self, frame, depth=2):
        if depth == 0 or self.chance(0.15):
            return self.view(frame) if self.chance(0.9) else self.number()
        left, right = self.value(frame, depth - 1), self.value(frame, depth - 1)
        sums = [f"({left} + {right})", f"({left} - {right})"] * 3
        return self.pick(*sums, f"({left} * {right} % 7)", f"np.maximum({left}, {right})")


class Nests(_Arithmetic):
    """Counted loops over elements and rows, for the dependence analysis."""

    SHAPES = ("n,", "n, n", "n, n", "n, m", "n, n, 3")
    LOOPS = 0.55

    def integer(self):
        return self.pick(*self.counters * 6, "k", "1")

    def frame(self, name=None, kept=None):
        return super().frame(name, self.pick(0, 0, 0.5) if kept is None else kept)

    def statement(self):
        return self.pick(*[self.store] * 4, self.number_binding, self.number_binding, self.scratch)

    def scratch(self):
        return f"{self.pick('u', 'v')} = {self.value(self.frame(kept=0.6), 1)}"

    def header(self, counter):
        loop = f"for {counter} in range({self.bounds()}):"
        return [loop if self.chance(0.9) else f"if {self.condition()}:"]


class Stencils(_Arithmetic):
    """Shifted parts of long grids, for fusion and wavefronts. A frame is a plain shape here."""

    SHAPES, ROWS, ALIASES = ("n, m",), (8, 40), ("a",)
    LOOPS = 0.15

    def frame(self, name=None, kept=None):
        shape = self.arrays[name or self.array()].shape
        return [max(extent - self.pick(0, 0, 1, 2, 2), 1) for extent in shape]

    def view(self, frame, name=None):
        def fits(array):
            return array.ndim == len(frame) and min(map(int.__sub__, array.shape, frame)) >= 0

        name = name or self.pick(*[x for x, array in self.arrays.items() if fits(array)] or "a")
        keys = []
        for extent, wanted in zip(self.arrays[name].shape, frame, strict=False):
            start = self.rng.randint(0, spare := max(extent - wanted, 0))
            keys.append(f"{start or ''}:{start - spare or ''}")
        return f"{name}[{', '.join(keys) or 0}]"

    def statement(self):
        name = self.array()
        frame, other = self.frame(name), self.array()
        target, value = self.view(frame, name), self.value(frame)
        return self.pick(
            *[f"{target} {self.pick('=', '=', '+=')} {value}"] * 6,
            *[f"{self.pick('u', 'v', 'w')} = {value}"] * 5,
            f"{name}[{self.pick('0', '-1', ':, 0')}] = {self.number()}",
            f"{name}, {other} = {other}, {name}",
            *[self.time_loop] * 3,
            f"s += np.sum({value}{self.pick('', ', axis=0).max(', ', axis=1).max(')})",
        )

    def time_loop(self):
        def update():
            frame = self.frame(name := self.array())
            value = self.pick(self.value(frame, 1), f"{self.value(frame)} % 5")
            edge = f"{name}[{self.pick('0', '-1', ':, 0')}] = {self.number()}"
            return self.pick(*[f"{self.view(frame, name)} = {value}"] * 5, edge)

        return block("for step in range(k + 2):", *(update() for _ in range(self.pick(1, 2, 3))))

    def condition(self):
        return f"{self.array()}[0, 0] > {self.number()}"

    def header(self, counter):
        return [f"for {counter} in range(k):"]


class Products(Phrases):
    """Chains of matrix products, scaled and added. A frame is a plain shape here."""

    SHAPES, ALIASES = ("n, m", "m, n", "n, n", "n, n", "n,"), ("a", "a.T")
    DTYPES = (*["float64"] * 4, "float32", "float32", "int64")
    LOOPS = 0.15

    def extent(self):
        return self.pick(*self.arrays[self.array()].shape)

    def frame(self, name=None, kept=None):
        return list(self.arrays[name or self.array()].shape)

    def view(self, frame, name=None):
        shape, views = tuple(frame), []
        for x in [name] if name else self.arrays:
            own = self.arrays[x].shape
            for text, found in ((x, own), (f"{x}.T", own[::-1]))[: len(own)]:
                dropped = found[: len(found) - len(shape)]
                if found[len(dropped) :] == shape:
                    keys = ", ".join(self.index(n) for n in dropped)
                    views.append(f"{text}[{keys}]" if keys else text)
        if not views and len(frame) == 2:
            return f"np.outer({self.view(frame[:1])}, {self.view(frame[1:])})"
        return self.pick(*views or "a")

    def value(self, frame, depth=2):
        def part(shape=frame):
            return self.value(shape, depth - 1)

        def product():
            inner, rows = self.extent(), 1 if len(frame) == 2 else self.rng.randint(0, len(frame))
            return f"({part([*frame[:rows], inner])} @ {part([inner, *frame[rows:]])})"

        if depth == 0 or self.chance(0.15):
            return self.view(frame)
        return self.pick(
            *[product] * 6,
            *[lambda: f"({part()} {self.pick('+', '-', '*')} {part()})"] * 2,
            *[lambda: f"({self.number()} * {part()})"] * 2,
            lambda: f"np.sign({part()})",
            lambda: f"np.sum({part([*frame, self.extent()][-2:])}, axis=-1)",
            lambda: f"np.diag({self.value(frame * 2, depth)})" if len(frame) == 1 else product(),
        )

    def statement(self):
        name = self.array()
        frame = self.frame(name)[self.pick(0, 0, 0, 1, 2) :]
        target, value = self.view(frame, name), self.value(frame, self.pick(1, 2, 2, 3))
        store = f"{target}{'[...]' * bool(frame)} {self.pick('=', '+=', '-=')} {value}"
        binding = f"{self.pick('u', 'v', 'w') if frame else 's'} = {value}"
        return self.pick(store, store, binding, binding, self.product_in_loops)

    def product_in_loops(self):
        rows, terms, columns = self.extent(), self.extent(), self.extent()
        shapes = (rows, columns), (rows, terms), (terms, columns)
        out, left, right = map(self.view, shapes)
        factor = self.pick("", "", lambda: f"{self.number()} * ")
        text = f"u[x, y] {self.pick('+=', '+=', '-=')} {factor}v[x, z] * w[z, y]"
        bounds = {"x": "len(u)", "y": "u.shape[1]", "z": "len(w)"}
        for counter in self.rng.sample(list(bounds), 3):
            text = block(
                f"for {counter} in range({self.pick('', '', '1, ')}{bounds[counter]}):", text
            )
        return f"u, v, w = {out}{self.pick('', '.copy()')}, {left}, {right}\n{text}"

    def condition(self):
        return f"{self.view([])} > {self.number()}"

    def header(self, counter):
        return [f"for {counter} in range({self.pick('k', self.size)}):"]
