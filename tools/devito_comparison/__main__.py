"""Compares `headrace.fd` with Devito, which lives in an environment of its own.

    python -m tools.devito_comparison PYTHON_WITH_DEVITO --family term --count 500

Devito breaks some ties by hashes, so that its answer changes from run to run. A case that differs
is therefore put to it again, under other hash seeds.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from headrace import fd
from tools.devito_comparison.cases import COMPILED, FAMILIES, generate
from tools.devito_comparison.running import Answer, agree, answers

SAMPLE = Path(__file__).parents[2] / "tests" / "fd" / "devito_answers.json"

_IN_DEVITO = """
import json, sys, warnings, devito
from tools.devito_comparison.running import answers
devito.configuration["ignore-unknowns"] = True
warnings.showwarning = lambda *_: None
print(json.dumps(answers(devito, *json.load(sys.stdin))))
"""


def ask_devito(
    python: str, axes: str, cases: Sequence[str], compiles: bool, hash_seed: int
) -> list[Answer]:
    done = subprocess.run(
        [python, "-W", "ignore", "-c", _IN_DEVITO],
        input=json.dumps([axes, cases, compiles]),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | {"DEVITO_LOGGING": "ERROR", "PYTHONHASHSEED": str(hash_seed)},
    )
    return list(json.loads(done.stdout.splitlines()[-1]))


def _write(path: Path, content: object) -> None:
    """With a line for each case."""
    text = re.sub(r"(?<=[\[\d])(,?)\n(?=[-\d\]])", r"\1", json.dumps(content, indent=0))
    path.write_text(text + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that can import devito")
    parser.add_argument("--family", choices=FAMILIES, default="term")
    parser.add_argument("--axes", choices=("xy", "xyz"), default="xy")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--retries", type=int, default=4, help="how many other hash seeds to try")
    parser.add_argument("--compile", action="store_true", help="run operators in every family")
    parser.add_argument("--store", type=Path, help="a file that keeps Devito's answers")
    parser.add_argument("--sample", action="store_true", help="add agreeing cases to the tests")
    options = parser.parse_args()

    axes, store = options.axes, options.store
    compiles = options.compile or options.family in COMPILED
    stored = json.loads(store.read_text()) if store and store.exists() else {}
    known = stored.setdefault(axes, {})
    cases = generate(options.family, options.seed, axes, options.count)
    if new := [case for case in cases if case not in known]:
        known.update(zip(new, ask_devito(options.python, axes, new, compiles, 0), strict=True))
    answered = [
        x for x in cases if not isinstance(known[x], str) and all(map(math.isfinite, known[x]))
    ]
    ours = dict(zip(answered, answers(fd, axes, answered, compiles), strict=True))
    differing = [x for x in answered if not agree(known[x], ours[x])]
    at_once = len(answered) - len(differing)
    for hash_seed in range(1, options.retries + 1):
        again = (
            ask_devito(options.python, axes, differing, compiles, hash_seed) if differing else []
        )
        known.update((x, y) for x, y in zip(differing, again, strict=True) if agree(y, ours[x]))
        differing = [x for x in differing if not agree(known[x], ours[x])]
    if store:
        _write(store, stored)
    if options.sample:
        sample = json.loads(SAMPLE.read_text()) if SAMPLE.exists() else {}
        own = sample.setdefault(options.family, {}).setdefault(axes, {})
        own.update(
            (x, [float(f"{y:.10g}") for y in known[x]]) for x in answered if x not in differing
        )
        _write(SAMPLE, sample)

    for case in sorted(differing, key=len):
        print(f"{case}\n    Devito {known[case]}, Headrace {ours[case]}")
    print(
        f"Devito answers {len(answered)} of {len(cases)} cases: {at_once} agree, "
        f"{len(answered) - at_once - len(differing)} agree with another of its runs, "
        f"and {len(differing)} differ."
    )
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
