"""Enums, classes with random members, and identity: what Python's data model decides.

Each later call changes one thing about the objects or their classes, which a variant that was
compiled for the first must either follow or turn down.
"""

import textwrap

from tests.differential.phrases import Phrases

_ENUMS = """\
class Kind(enum.IntEnum):
    NONE, ONE, TWO = 0, 1, 2

    def doubled(self):
        return 2 * self


class Bits(enum.IntFlag):
    LOW, HIGH = 1, 2


class Mode(enum.Enum):
    OFF, ON, HALF = 0, 1, 2.0

    @property
    def weight(self):
        return 3 if self is Mode.ON else self.value"""

# Any class may have one of each row. `x` is a number, and `y` a number or an array.
_MEMBERS = (
    ("scale = #", "@property\ndef scale(self): return self.x + #"),
    (
        "def apply(self, q, by=#): return q * by + self.x",
        "@staticmethod\ndef apply(q, by=#): return q - by",
        "@classmethod\ndef apply(cls, q, by=#): return q + by * len(cls.__name__)",
    ),
    ("def __call__(self, q): return q * self.x - #",),
    ("def __add__(self, q): return self.x - q", "def __add__(self, q): return NotImplemented"),
    ("def __radd__(self, q): return # * self.x",),
    ("def __mul__(self, q): return q * # + self.x",),
    ("def __rsub__(self, q): return q + #",),
    ("def __neg__(self): return self.x * #",),
    ("def __abs__(self): return #",),
    ("def __lt__(self, q): return self.x > #", "def __gt__(self, q): return self.x > #"),
    ("def __eq__(self, q): return self.x != #", "def __ne__(self, q): return self.x == #"),
    ("def __bool__(self): return bool(self.x > #)", "def __len__(self): return # - 1"),
    ("def __getitem__(self, q): return (self.x, #)[q]",),
    ("def __contains__(self, q): return q > #",),
    ("def __index__(self): return # - 2", "def __float__(self): return #.0"),
    ("__array_ufunc__ = None",),
)
_OF_BASE = (("def __getattr__(self, name): return {'extra': #}.get(name) or object.absent",),)
_OF_DERIVED = (
    ("def apply(self, q, by=#): return super().apply(q) - by",),
    ("@functools.cached_property\ndef extra(self): return self.x * #",),
)
_FIELDS = "x: float\ny: float = 2"
_POINT = """\
class Point(typing.NamedTuple):
    x: float
    y: float = 2
    scale = 3

    def apply(self, q, by=2): return q * by - self.y
    def __add__(self, q): return self.y
    def __neg__(self): return Point(self.y, -self.x).x
    def __lt__(self, q): return self.y < self.x"""
_CLASSES = {
    "class Base:": ("def __init__(self, x, y): self.x, self.y = x, y", _OF_BASE),
    "class Derived(Base):": ("pass", _OF_DERIVED),
    "class Pair(typing.NamedTuple):": (_FIELDS, ()),
    "@dataclasses.dataclass\nclass Record:": (_FIELDS, ()),
    "@dataclasses.dataclass(frozen=True, slots=True)\nclass Frozen:": (_FIELDS, ()),
}
_NAMES = ("Base", "Derived", "Derived", "Pair", "Pair", "Record", "Frozen")
_MEMBERS_OF_ENUMS = (
    *("Kind.NONE", "Kind.ONE", "Kind.TWO", "Mode.OFF", "Mode.ON", "Mode.HALF"),
    *("Bits.LOW", "(Bits.LOW | Bits.HIGH)"),
)
_FLAGS = ("True", "False", "None", "1", "0", "np.True_", "1.0")
_PATCHES = (
    *('"scale", 5', '"scale", property(lambda self: 6)', '"extra", 4', '"apply", np.negative'),
    *('"apply", lambda *args: 2 * args[-1]', '"apply", abs'),
    *('"__neg__", lambda self: 7', '"__bool__", lambda self: False'),
)


def _varied(rng, usual, other):
    return f"({other} if seed == {rng.randint(7, 12)} else {usual})"


class Objects(Phrases):
    @classmethod
    def definitions(cls, rng):
        texts = [*super().definitions(rng), _ENUMS, _POINT]
        for header, (start, more) in _CLASSES.items():
            rows = [
                row for k, row in enumerate(_MEMBERS + more) if rng.random() < 0.5 + (k < 2) / 3
            ]
            members = [rng.choice(row).replace("#", str(rng.randint(1, 3))) for row in rows]
            texts.append(f"{header}\n" + textwrap.indent("\n".join([start, *members]), "    "))
        return texts

    @classmethod
    def instance(cls, rng):
        kind = _varied(rng, rng.choice(_NAMES), rng.choice(_NAMES))
        made = f"{kind}({rng.choice(('2', '3.0', 'k', 'seed % 4'))}, {rng.choice(('a', 'b', '1'))})"
        owner = rng.choice(("None", "None", "Base", "Derived", "Pair", "Record"))
        is_set = f"seed {rng.choice(('==', '!='))} {rng.randint(7, 12)}"
        return f"patched({made}, {owner}, {rng.choice(_PATCHES)}, {is_set})"

    @classmethod
    def arguments(cls, rng):
        values = super().arguments(rng)
        pair = [values["c"], rng.choice(("a", "a", "a[:]"))]
        return values | {
            "c": _varied(rng, *rng.sample(pair, 2)),
            "o": cls.instance(rng),
            "p": _varied(rng, *rng.sample([cls.instance(rng), "o"], 2, counts=(4, 1))),
            "e": _varied(rng, *rng.sample(_MEMBERS_OF_ENUMS, 2)),
            "flag": _varied(rng, *rng.sample(_FLAGS, 2)),
        }

    def __init__(self, rng, variables, counters):
        others = {name: x for name, x in variables.items() if name not in ("e", "flag")}
        super().__init__(rng, others, counters)

    def thing(self):
        return self.pick(
            *["o", "p"] * 4,
            lambda: f"Point({self.number()}, {self.number()})",
            lambda: f"(o if {super(Objects, self).condition()} else p)",
        )

    def member(self):
        return self.pick(*["e"] * 6, *_MEMBERS_OF_ENUMS)

    def integer(self):
        if self.chance(0.9):
            return super().integer()
        return self.pick("e", "Kind.ONE", "Kind.TWO", "Bits.LOW", "e.value", "o")

    def of_objects(self):
        """A number."""
        thing, member, number = self.thing(), self.member(), self.number()
        return self.pick(
            *(f"{thing}.x", f"{thing}.scale", f"{thing}.extra", f"type({thing}).scale"),
            *(f"(-{thing})", f"{self.pick('abs', 'len', 'float', 'int')}({thing})"),
            *(f"{thing}[{self.pick(0, 1, -1, 'Kind.NONE')}]", f"({thing} + {self.thing()})"),
            *(f"({number} {self.pick('+', '-')} {thing})", f"getattr({thing}, 'extra', {number})"),
            *(f"{member}.{self.pick('value', 'value', 'weight', 'doubled()')}", member),
            f"({member} {self.pick('+', '*', '&', '|')} {self.pick(self.member(), number)})",
            f"{{Kind.ONE: 3, Mode.ON: 4, 2: 5}}.get({member}, 6)",
            f"(4, 5, 6, 7)[{member}]",
            *[lambda: f"({self.fact()})"] * 6,
        )

    def fact(self):
        thing, member, name = self.thing(), self.member(), self.array()
        relation, same = self.pick("==", "!=", "<", ">"), self.pick("is", "is", "is not")
        return self.pick(
            f"{name} {same} {self.pick(self.array(), 'c', 'a', f'{thing}.y')}",
            f"{self.pick(f'{name}[:]', f'np.asarray({name})', f'{name}.T.T')} {same} {name}",
            f"{thing} {self.pick(same, relation)} {self.thing()}",
            f"{member} {self.pick(same, relation)} {self.member()}",
            f"{self.pick(self.number, lambda: self.view([]))} {relation} {member}",
            f"{self.pick(self.number(), member)} in ({self.member()}, {self.member()})",
            f"flag {self.pick(same, '==')} {self.pick('True', 'False', 'None')}",
            f"({self.number()} > 1) {same} True",
            f"{self.pick('bool', 'not ')}({self.pick(thing, member, 'flag')})",
            f"{self.number()} {self.pick('in', 'not in')} {thing}",
            f"isinstance({thing}, {self.pick(*_NAMES, 'tuple')})",
            f"isinstance({self.pick(member, 'flag')}, {self.pick('int', 'bool', 'Kind')})",
            f"type({thing}) {same} {self.pick(*_NAMES)}",
            f"hasattr({thing}, '{self.pick('scale', 'extra', 'apply', '__len__')}')",
        )

    def condition(self):
        return self.pick(super().condition, self.fact, self.fact)

    def value(self, frame, depth=2):
        if depth == 0 or self.chance(0.65):
            return super().value(frame, depth)
        thing, value = self.thing(), self.value(frame, depth - 1)
        return self.pick(
            *[lambda: f"({value} {self.pick('+', '-', '*')} {self.of_objects()})"] * 5,
            f"{thing}.apply({value}{self.pick('', '', ', 2', ', by=2')})",
            f"{thing}({value})",
            f"({thing} {self.pick('+', '*')} {value})",
            f"({value} + {thing}.y)",
        )

    def statement(self):
        return self.pick(
            *[super().statement] * 4,
            *[lambda: f"t = 2 * t + {self.of_objects()}"] * 3,
            lambda: f"{self.thing()}.y[0] += {self.of_objects()}",
        )

    def results(self):
        return f"{super().results()}, t{self.pick('', '', ', e', ', flag')}"
