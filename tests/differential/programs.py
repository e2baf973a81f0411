"""Grows a program line by line, running it under NumPy to see what the next line has to hand."""

import random
from typing import NamedTuple

import numpy as np
from hypothesis import strategies

from tests.differential.data import LAYOUTS, data
from tests.differential.exactness import Unsuitable, run_exactly
from tests.differential.phrases import DTYPES, HELPERS, Phrases
from tests.differential.styles import Nests, Stencils
from tests.support import duplicate

FEWEST_STEPS, MOST_STEPS = 2, 7
_ATTEMPTS = 12
_COUNTERS = "ijl"
_STYLES = (Phrases, Phrases, Nests, Stencils)
_NAMESPACE = {"np": np, "data": data}
exec("\n".join(HELPERS.values()), _NAMESPACE)

_FILE = """\
import numpy as np

from tests.differential.data import data

SHRUNK, GENERAL = {shrunk}, {general}
CALLS = {calls}


{functions}
"""


class Recipe(NamedTuple):
    """A seed for the arguments and one for each step, so that a shorter recipe is a simpler one."""

    seed: int
    steps: list[int]


_SEEDS = strategies.integers(0, 2**32)
recipes = strategies.builds(
    Recipe, _SEEDS, strategies.lists(_SEEDS, min_size=FEWEST_STEPS, max_size=MOST_STEPS)
)


def numbered_recipe(seed, number):
    rng = random.Random(f"{seed} {number}")
    steps = [rng.getrandbits(32) for _ in range(rng.randint(FEWEST_STEPS, MOST_STEPS))]
    return Recipe(rng.getrandbits(32), steps)


def write_program(recipe):
    """The text of a module with `program`, its `arguments`, and the sizes to call it with."""
    rng = random.Random(recipe.seed)
    style = rng.choice(_STYLES)
    sizes = [(rng.randint(*style.ROWS), rng.randint(2, 6), rng.randint(0, 3))]
    sizes += [
        (rng.randint(0, style.ROWS[1] + 2), rng.randint(0, 7), rng.randint(-2, 5)) for _ in range(4)
    ]
    sizes += [(sizes[0][0] + 1, sizes[0][1] + 1, sizes[0][2]), (*sizes[0][:2], sizes[0][2] + 1)]
    calls = [(*size, seed) for seed, size in enumerate([*sizes, sizes[0]])]
    draft = _Draft(style, _arguments(style, rng), calls[0])
    for position, seed in enumerate(recipe.steps):
        draft.step(random.Random(f"{recipe.seed} {position} {seed}"))
    draft.finish(rng)
    program = draft.text(draft.lines)
    helpers = [text for name, text in HELPERS.items() if f"{name}(" in program]
    return _FILE.format(
        shrunk=rng.random() < 0.6,
        general=rng.random() < 0.3,
        calls=calls,
        functions="\n\n\n".join([draft.arguments, *helpers, program]),
    )


def _arguments(style, rng):
    lines, usual = ["def arguments(n, m, k, seed):"], rng.choice(DTYPES)
    for offset, name in enumerate("abc"):
        dtype = usual if rng.random() < 0.7 else rng.choice((*DTYPES, "complex128"))
        shape, layout = rng.choice(style.SHAPES), rng.choice(LAYOUTS)
        value = f'data(({shape}), "{dtype}", "{layout}", seed + {10 * offset})'
        is_alias = name == "c" and rng.random() < 0.2
        lines.append(f"    {name} = {rng.choice(style.ALIASES) if is_alias else value}")
    return "\n".join([*lines, f"    return a, b, c, k, {rng.choice(('2.0', '-1', 'np.int32(3)'))}"])


class _Draft:
    def __init__(self, style, arguments, call):
        self.style, self.arguments, self.call = style, arguments, call
        self.lines, self.blocks = [], []  # For each open block: its keyword and its counter.
        self.variables, self.raises = {}, False
        self.accept(["t = 0"], [])

    def text(self, lines):
        return "\n    ".join(["def program(a, b, c, k, s):", *lines])

    def accept(self, lines, blocks, may_raise=False):
        """Adds `lines`, which leave `blocks` open, if NumPy can run them."""
        lines, seen = [*self.lines, *lines], []
        probe = "    " * len(blocks) + "seen or seen.append(dict(locals()))"
        source = f"{self.arguments}\n{self.text([*lines, probe])}\nprogram(*arguments{self.call})"
        try:
            error = run_exactly(source, _NAMESPACE | {"seen": seen})
        except Unsuitable:
            return False
        if error is not None and not (may_raise and isinstance(error, IndexError | ValueError)):
            return False
        if seen and not any(getattr(x, "ndim", 0) for x in seen[0].values()):
            return False
        self.lines, self.blocks, self.raises = lines, blocks, error is not None
        self.variables, self.is_reached = seen[0] if seen else self.variables, bool(seen)
        return True

    def phrases(self, rng):
        counters = [x for _, x in self.blocks if x in self.variables]
        return self.style(rng, self.variables, counters)

    def add(self, rng, write, may_raise=False):
        """Tries lines from `write`, which gives them and the block that they open, if any."""
        for _ in range(_ATTEMPTS):
            lines, *opened = write(self.phrases(rng))
            indented = ["    " * len(self.blocks) + line for line in lines]
            if self.accept(indented, self.blocks + opened, may_raise):
                return True
        return False

    def statement(self, phrases):
        """A statement that the first call skips should still make sense for the other calls."""
        for _ in range(_ATTEMPTS):
            line = phrases.statement()
            if self.is_reached or self.runs_alone(line):
                break
        return ([line],)

    def runs_alone(self, line):
        variables = {name: duplicate(x, {}) for name, x in self.variables.items()}
        try:
            return run_exactly(line, _NAMESPACE | variables) is None
        except Unsuitable:
            return False

    def header(self, phrases):
        counter = _COUNTERS[sum(x is not None for _, x in self.blocks)]
        lines = phrases.header(counter)
        return lines, ("if", None) if lines[0].startswith("if") else ("loop", counter)

    def jump(self, phrases):
        jump = phrases.pick("break", "break", "continue", "continue", phrases.results)
        return ([f"if {phrases.condition()}:", f"    {jump}"],)

    def step(self, rng):
        if self.raises:
            return
        while self.blocks and rng.random() < 0.35:
            self.close(rng)
        if any(counter for _, counter in self.blocks) and rng.random() < 0.12:
            self.add(rng, self.jump)
        opened = False
        while len(self.blocks) < len(_COUNTERS) and rng.random() < self.style.LOOPS:
            opened |= self.add(rng, self.header)
        if not self.add(rng, self.statement, rng.random() < 0.03) and opened:
            self.lines.append("    " * len(self.blocks) + "pass")

    def close(self, rng):
        *outer, (keyword, _) = self.blocks
        self.accept([], outer, may_raise=True)
        has_else = keyword != "else" and rng.random() < (0.6 if keyword == "if" else 0.05)
        opening = ["    " * len(outer) + "else:"]
        if has_else and self.accept(opening, [*outer, ("else", None)]):
            is_filled = self.add(rng, self.statement)
            self.lines += [] if is_filled else ["    " * len(self.blocks) + "pass"]

    def finish(self, rng):
        self.accept([], [], may_raise=True)
        self.blocks = []
        self.add(rng, lambda phrases: ([phrases.results()],), self.raises)
