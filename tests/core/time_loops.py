"""Seeded random time loops and scans, in the forms in which users write them."""

import random

import numpy as np

SIGNATURE = "def program(u, v, w, mask, rows, signal, k, steps):"


def arguments(seed, shape, steps):
    """Their layout and overlaps depend on the seed alone, so one binary serves every shape."""
    rng, choose = np.random.default_rng(seed), random.Random(seed).choice
    order, overlap = choose("CCCF"), choose([None] * 14 + ["same", "shifted"])
    u, v, w = (np.asarray(rng.normal(size=shape), order=order) for _ in range(3))
    if overlap == "same":
        v = u
    elif overlap == "shifted":
        both = np.asarray(rng.normal(size=(shape[0] + 1, *shape[1:])), order=order)
        u, v = both[1:], both[:-1]
    rows = rng.integers(-shape[0], max(shape[0], 1), 7)
    rows[:3] = rows[3], 0, -1
    mask = np.asarray(rng.random(shape) < 0.6, order=order)
    return u, v, w, mask, rows, rng.normal(size=steps + 2), int(rows[4]), steps


class _Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.pick = lambda *options: self.rng.choice(options)
        self.before, self.results = [], ["u", "v"]

    def declare(self, name, value):
        if name not in self.results:
            self.before.append(f"{name} = {value}")
            self.results.append(name)
        return name

    def source(self, body):
        lines = [*self.before, *body, f"return {', '.join(self.results)}"]
        return "\n".join([SIGNATURE, *_indented(lines), ""])


class TimeLoop(_Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.rank = self.pick(1, 2, 2, 2, 3)
        self.fields = ["u", "v", "w"][: self.pick(1, 2, 2, 3)]
        if self.pick(0, 0, 1):
            self.fields.append(self.declare("own", "0.5 * u"))
        kinds = [self.stencil] * 4 + [self.boundary] * 3 + [self.point] * 3 + [self.trace] * 2
        kinds += [self.flux, self.masked, self.strided, self.scalar, self.loops, self.scattered]
        kinds += [self.conditional, self.conditional, self.rare, self.guarded, self.renewed]
        self.kinds = kinds
        parts = [self.stencil(), *(self.pick(*kinds)() for _ in range(self.pick(0, 1, 2, 3, 4)))]
        self.rng.shuffle(parts)
        body = [line for part in parts for line in part] + self.handing_on()
        header = self.pick(*["range(steps)"] * 4, "range(1, steps)", "range(steps - 1, -1, -1)")
        loop = [f"for t in {header}:", *_indented(body)]
        if self.pick(*[0] * 7, 1):
            loop = ["for _ in range(2):", *_indented([*loop, *self.pick([], ["u *= 0.5"])])]
        self.text = self.source(loop)

    def field(self):
        return self.pick(*self.fields)

    def margins(self):
        usual = [(1, 1)] * 5 + [(0, 1), (1, 0), (2, 2), (3, 1), (0, 2), (0, 0)]
        return [self.pick(*usual) for _ in range(self.rank)]

    def window(self, margins, is_moved=True):
        moves = (self.rng.randint(-low, high) * is_moved for low, high in margins)
        ends = ((low + d, d - high) for (low, high), d in zip(margins, moves, strict=True))
        return ", ".join(f"{start or ''}:{stop or ''}" for start, stop in ends)

    def neighbours(self, margins):
        terms = [f"{self.field()}[{self.window(margins)}]" for _ in range(self.pick(2, 3, 4))]
        return f"0.25 * ({self.pick(' + ', ' - ').join(terms)})"

    def value(self):
        return self.pick("1.0", "0.1 * t", "signal[t]", "np.sin(0.3 * t)", "signal[t + 1]")

    def place(self, axis=None):
        axis = self.pick(0, 0, *range(self.rank)) if axis is None else axis
        return lambda row, rest=":": ", ".join(
            str(row) if d == axis else rest for d in range(self.rank)
        )

    def row(self):
        return self.pick(0, 1, 2, -1, -2, "k", "k", "len(u) // 2", "rows[0]", "len(u) // 3 + 1")

    def stencil(self):
        margins, update = self.margins(), self.pick("=", "=", "+=", "-=")
        target = f"{self.field()}[{self.window(margins, False)}]"
        if self.pick(*[0] * 9, 1):
            name = f"view{len(self.before)}"
            self.before.append(f"{name} = {target}")
            target = f"{name}[...]"
        return [f"{target} {update} {self.neighbours(margins)}"]

    def flux(self):
        at, name = self.place(), f"flux{self.rng.randrange(99)}"
        lines = [f"{name} = {self.field()}[{at('1:')}] - {self.field()}[{at(':-1')}]"]
        lines += self.pick([], [], [f"{name}[{at(self.pick(0, -1))}] = 0"], [f"{name} *= 0.5"])
        change = f"0.2 * ({name}[{at('1:')}] - {name}[{at(':-1')}])"
        return [*lines, f"{self.field()}[{at('1:-1')}] += {change}"]

    def boundary(self):
        at, x, rest = self.place(), self.field(), self.pick(":", ":", "1:-1", "0", "-1")
        pairs = [(0, 1), (-1, -2), (0, 2), (1, 0), (":2", "2:4"), ("-2:", "-3:-5:-1")]
        to, origin = self.pick(*pairs * 3, (0, -2), (-1, 1))
        value = self.pick(*[f"{self.pick(x, self.field())}[{at(origin, rest)}]"] * 3, self.value())
        return [f"{x}[{at(to, rest)}] {self.pick('=', '=', '+=')} {value}"]

    def point(self):
        at = self.place(0)(self.row(), self.pick(":", "1", "-1"))
        return [f"{self.field()}[{at}] {self.pick('=', '+=')} {self.value()}"]

    def trace(self):
        row, name = self.pick(self.row(), self.row(), ":", "rows", "::2"), self.field()
        read = f"{name}[{self.place(0)(row, self.pick(':', '1'))}]"
        trace = self.declare(f"trace{len(self.before)}", f"np.zeros((steps, *{read}.shape))")
        return [f"{trace}[{self.pick(*['t'] * 6, 't // 2', '0')}] {self.pick('=', '+=')} {read}"]

    def masked(self):
        margins, x = self.margins(), self.field()
        inner, new = self.window(margins, False), self.neighbours(margins)
        return self.pick(
            [f"{x}[{inner}] = np.where(mask[{inner}], {new}, {x}[{inner}])"],
            [f"{x}[mask] = {self.value()}"],
            [f"{x}[{x} > 0.5] *= 0.5"],
        )

    def strided(self):
        at, x, y = self.place(), self.field(), self.field()
        return self.pick(
            [f"{x}[{at('1:-1:2')}] = 0.5 * ({y}[{at(':-2:2')}] + {y}[{at('2::2')}])"],
            [f"{x}[{at('-2:0:-1')}] = 0.5 * ({y}[{at(':1:-1')}] - {y}[{at('-3::-1')}])"],
            [f"{x}[{at('::3')}] *= 0.5"],
        )

    def scalar(self):
        self.declare("s", "0.5")
        change = self.pick("s += 0.1", "s = 0.9 * s + signal[t]", "s = -s")
        use = self.pick(f"{self.field()}[{self.row()}] += s", f"{self.field()}[1:] *= np.cos(s)")
        return self.pick([change, use], [use, change], [use, change, use])

    def loops(self):
        names, x = "ijm"[: self.rank], self.field()
        reads = (", ".join(i + self.pick("", " + 1", " - 1") for i in names) for _ in range(2))
        terms = " + ".join(f"{self.field()}[{at}]" for at in reads)
        lines = [f"{x}[{', '.join(names)}] = 0.4 * ({terms})"]
        for axis in self.rng.sample(range(self.rank), self.rank):
            lines = [f"for {names[axis]} in range(1, u.shape[{axis}] - 1):", *_indented(lines)]
        return lines

    def scattered(self):
        x, at = self.field(), self.place(0)
        column = self.pick(":", "1")
        return self.pick(
            [f"{x}[{at('rows', column)}] {self.pick('=', '+=')} {self.value()}"],
            [f"np.add.at({x}, rows, {self.value()})"],
            ["for p in range(len(rows)):", f"    {x}[{at('rows[p]', column)}] *= 0.1 * p"],
        )

    def guarded(self):
        first, second = (f"rows[p] + {self.pick(-9, -1, 0, 0, 1, 4)}" for _ in range(2))
        lines = []
        for row in (first, second):
            at = self.place(0)(row, "1")
            lines += f"if 0 <= {row} < len(u):", f"    {self.field()}[{at}] += {self.value()}"
        return ["for p in range(len(rows)):", *_indented(lines)]

    def renewed(self):
        x, margins = self.field(), self.margins()
        inner = self.window(margins, False)
        made, values = self.pick(f"{x}.copy()", f"np.zeros_like({x})"), self.neighbours(margins)
        other = self.field()
        # CPython 3.11.2 keeps the wrong value in `x, x = x, new`.
        rotation = f"{x} = new" if other == x else f"{other}, {x} = {x}, new"
        ending = self.pick(f"{x} = new", f"{x}[:] = new", rotation)
        return [f"new = {made}", f"new[{inner}] = {values}", ending]

    def conditional(self):
        test = self.pick("t % 2", "t % 3 == 0", "t < 2", "t == steps - 1", "signal[t] > 0", "k > 0")
        lines = [f"if {test}:", *_indented(self.pick(*self.kinds)())]
        return lines + self.pick([], [], ["else:", *_indented(self.pick(*self.kinds)())])

    def rare(self):
        x, y = self.field(), self.field()
        return self.pick(
            [f"{x}[:] = 0.5 * (np.roll({y}, 1, 0) + {x})"],
            [f"{x}[t % len(u)] += 1"],
            [f"{x} -= 0.1 * {y}[0]"],
            [f"{x} -= 0.1 * {y}.mean(axis=-1, keepdims=True)"],
            [f"np.maximum({x}, {y}, out={x})"],
            [f"{x}[1:] = {y}[:-1]"],
            [f"{x} += 0.1 * {y}[::-1]"],
            [f"{x}[k:] *= 0.9"],
        )

    def handing_on(self):
        names = self.rng.sample(self.fields, self.rng.randint(1, min(len(self.fields), 3)))
        if len(names) > 1:
            return [f"{', '.join(names)} = {', '.join(names[1:] + names[:1])}"]
        return self.pick([], [], self.renewed())


class Scan(_Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.rank, self.matrices, self.vectors = self.pick(2, 2, 2, 3), ["u", "v"], ["w[0]"]
        kinds = [self.scan, self.recurrence, self.recurrence, self.elementwise, self.reduction]
        chosen = [self.pick(*kinds[:2]), *self.rng.choices(kinds, k=self.pick(0, 1, 2, 3))]
        self.rng.shuffle(chosen)
        body = [line for kind in chosen for line in kind()]
        made = self.matrices[2:] + self.vectors[1:]
        self.results += [x for x in made if x == made[-1] or self.pick(0, 0, 1)]
        self.text = self.source(body)

    def new(self, names):
        names.append(f"x{len(self.matrices) + len(self.vectors)}")
        return names[-1]

    def matrix(self):
        return self.pick(*self.matrices, self.matrices[-1])

    def across(self, row):
        moved = f"{row}[::-1]", f"{row}[0]", f"np.roll({row}, 1)", f"{row}.mean()", f"{row}[k % 2]"
        return self.pick(*[row] * 7, *moved)

    def scan(self):
        function = self.pick("np.cumsum", "np.maximum.accumulate", "np.minimum.accumulate")
        operand = self.matrix() + self.pick("", "", " * 0.5", "[::-1]", "[:, ::-1]")
        return [f"{self.new(self.matrices)} = {function}({operand}, axis=0)"]

    def recurrence(self):
        x, y = self.matrix(), self.matrix()
        header, last = self.pick(("1, len(u)", "i - 1"), ("len(u) - 2, -1, -1", "i + 1"))
        if self.pick(0, 0, 1):
            state = self.new(self.vectors)
            update = self.pick(" =", "[:] =", " +=")
            body = [f"{state}{update} 0.3 * {self.across(state)} + {y}[i]", f"{x}[i] = {state}"]
            return [f"{state} = w[0].copy()", f"for i in range({header}):", *_indented(body)]
        body = [f"row = np.sin({self.across(f'{x}[{last}]')}) + {y}[i]"]
        body += self.pick([], [], ["row[mask[i]] = 0"], ["row[1:] += 1"], ["row[0] = 1"])
        store = f"{x}[i] {self.pick('=', '+=')} 0.3 * (row + {self.across('row')})"
        body += self.pick([store], [store], ["if i % 3:", f"    {store}"])
        return [f"for i in range({header}):", *_indented(body)]

    def elementwise(self):
        x, other = self.matrix(), self.across(self.pick(self.matrix(), *self.vectors))
        return self.pick(
            lambda: [f"{self.new(self.matrices)} = 0.5 * {x} - {other}"],
            lambda: [f"{x} -= 0.5 * {other}"],
            lambda: [f"{x}[:, 1:] += {self.matrix()}[:, :-1]"],
        )()

    def reduction(self):
        value = self.matrix() + self.pick(".sum(axis=0)", ".max(axis=0)", "[-1]", ".std(axis=0)")
        return [f"{self.new(self.vectors)} = {value}"]


def _indented(lines):
    return [f"    {line}" for line in lines]
