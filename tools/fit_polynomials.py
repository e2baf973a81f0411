"""Derives the numbers of `expr/elementary`: `python -m tools.fit_polynomials` rewrites them.

Each polynomial is the shortest whose weighted error is within its bound. It is fitted by Lawson's
iteration, which turns least squares into least maxima. Its coefficients are rounded one at a time,
and the rest are fitted again, so that they make up for that rounding.
"""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

TARGET = Path(__file__).parent.parent / "src/headrace/expr/elementary/coefficients.py"
_POINTS, _ROUNDS, _REFITTED = 240, 60, 4
_PRECISIONS = {32: 24, 64: 53}

Real = Any  # mpmath has no type stubs.


class Fit(NamedTuple):
    function: Callable[[Real], Real]
    ends: tuple[Real, Real]
    weight: Callable[[Real], Real]  # The result's relative error, for an error of 1 in this.
    bound: float  # In units of the largest relative error of one rounding.


def fits(bits: int) -> Iterator[tuple[str, Fit]]:
    """The definition that uses a polynomial says what it stands for."""
    exp, log, sqrt, is_single = mp.exp, mp.log, mp.sqrt, bits == 32
    half, quarter = 0.5005 * log(2), (1.01 * mp.pi / 4) ** 2  # A reduction may overshoot a little.
    ratio = (3 - 2 * sqrt(2)) ** 2

    def odd(f: Callable[[Real], Real], end: Real, bound: float) -> Fit:
        """f(x) = x + x z P(z), with z = x²."""
        return Fit(
            lambda z: (f(sqrt(z)) / sqrt(z) - 1) / z,
            (0, end),
            lambda z: z * sqrt(z) / f(sqrt(z)),
            bound,
        )

    def even(f: Callable[[Real], Real], end: Real, bound: float) -> Fit:
        """f(x) = 1 + z P(z)."""
        return Fit(lambda z: (f(sqrt(z)) - 1) / z, (0, end), lambda z: z / f(sqrt(z)), bound)

    def exp_tail(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    def atanh_tail(z: Real) -> Real:
        return 2 * (mp.atanh(sqrt(z)) / sqrt(z) - 1) / z

    def erfc_scaled(u: Real) -> Real:
        a = 4 * (u + 0.5) / (0.5 - u)
        return mp.erfc(a) * exp(a * a) * (1 + 2 * a)

    yield "EXP", Fit(exp_tail, (-half, half), lambda r: r * r / exp(r), 0.1)
    yield "EXPM1", Fit(exp_tail, (-half, half), lambda r: r * r / mp.expm1(r), 0.3)
    yield "EXP2", Fit(lambda r: (2**r - 1) / r, (-0.5, 0.5), lambda r: r / 2**r, 0.25)
    yield "SINH", odd(mp.sinh, half**2, 0.2)
    yield "COSH", even(mp.cosh, half**2, 0.1)
    yield "TANH", odd(mp.tanh, mp.mpf(0.625) ** 2, 0.3)
    if is_single:
        ends = sqrt(0.5) - 1, sqrt(2) - 1
        yield (
            "LOG",
            Fit(lambda f: (mp.log1p(f) - f) / f**2, ends, lambda f: f * f / log(1 + f), 0.2),
        )
    else:
        yield "LOG", Fit(atanh_tail, (0, ratio), lambda z: z / 2, 0.05)
    widest = 104 if is_single else 745  # A power multiplies the logarithm's error by up to this.
    yield (
        "LONG_LOG",
        Fit(lambda z: (atanh_tail(z) * 3 - 2) / (3 * z), (0, ratio), lambda z: widest * z * z, 0.2),
    )
    yield "SIN", odd(mp.sin, quarter, 0.2)
    yield "COS", even(mp.cos, quarter, 0.1)
    yield "TAN", odd(mp.tan, quarter, 0.35)
    yield "ARCSIN", odd(mp.asin, 0.25, 0.2)
    yield "ARCTAN", odd(mp.atan, 0.25, 0.3)
    yield (
        "ERF",
        Fit(
            lambda z: mp.erf(sqrt(z)) / sqrt(z) - 1,
            (0, 1),
            lambda z: sqrt(z) / mp.erf(sqrt(z)),
            0.4,
        ),
    )
    yield (
        "ERF_TAIL",
        Fit(
            lambda t: log(mp.erfc(t + 1), 2),
            (0, 3 if is_single else 5),
            lambda t: log(2) * max(mp.erfc(t + 1), 2.0 ** (4 - _PRECISIONS[bits])),
            0.3,
        ),
    )
    yield (
        "ERFC",
        Fit(
            lambda u: (erfc_scaled(u) - 1) / (u + 0.5),
            (-0.5, 0.22 if is_single else 0.375),
            lambda u: (u + 0.5) / erfc_scaled(u),
            0.2,
        ),
    )
    # A step of Newton's method follows, which squares the error.
    before_newton = 2.0 ** (_PRECISIONS[bits] / 2 - 2.5)
    yield "CBRT", Fit(lambda e: (1 / mp.cbrt(1 - e) - 1) / e, (-0.11, 0.11), abs, before_newton)


def rounded(x: Real, precision: int) -> float:
    with mp.workprec(precision):
        return float(+x)


def least_maximum(basis: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    emphasis = np.ones(len(wanted))
    for _ in range(_ROUNDS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], wanted * root, rcond=1e-18)[0]
        emphasis *= np.abs(basis @ solution - wanted) + 1e-300
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def chebyshev_polynomials(count: int, low: Real, high: Real) -> list[np.ndarray]:
    """Those of the interval, by their coefficients. Powers would make an ill-conditioned basis."""
    slope, offset = 2 / (high - low), (low + high) / (low - high)
    rows = [np.array([mp.mpf(k == 0) for k in range(count)])]
    while len(rows) < count:
        product = offset * np.ones(count) * rows[-1] + np.roll(rows[-1], 1) * slope
        rows.append(2 * product - rows[-2] if len(rows) > 1 else product)
    return rows


def polynomial(fit: Fit, precision: int) -> tuple[list[float], float]:
    """The coefficients from the constant up, and their error."""
    low, high = map(mp.mpf, fit.ends)
    nodes = np.cos(np.pi * (np.arange(_POINTS) + 0.5) / _POINTS)
    points = [low + (high - low) * (1 + mp.mpf(x)) / 2 for x in nodes]
    values = [fit.function(x) for x in points]
    weights = np.array([float(abs(fit.weight(x))) for x in points]) * 2.0**precision

    def errors(terms: np.ndarray) -> np.ndarray:
        gaps = (y - mp.polyval(list(terms[::-1]), x) for x, y in zip(points, values, strict=True))
        return weights * np.array([float(gap) for gap in gaps])

    def improve(terms: np.ndarray, fixed: int) -> None:
        """Only a correction is solved for, so double precision is enough."""
        free, scale = len(terms) - fixed, weights * np.array(points, float) ** fixed
        basis = np.polynomial.chebyshev.chebvander(nodes, free - 1) * scale[:, None]
        steps = least_maximum(basis, errors(terms))
        for step, row in zip(steps, chebyshev_polynomials(free, low, high), strict=True):
            terms[fixed:] += row * mp.mpf(step)

    terms = np.array([mp.mpf(0)])
    while np.abs(errors(terms)).max() > fit.bound:
        terms = np.append(terms, mp.mpf(0))
        improve(terms, 0)
    for k in range(len(terms)):
        if k <= _REFITTED:
            improve(terms, k)
        terms[k] = mp.mpf(rounded(terms[k], precision))
    return [float(x) for x in terms], np.abs(errors(terms)).max()


def parts(x: Real, *precisions: int) -> list[float]:
    """Numbers of so many bits whose sum is nearest to x."""
    found: list[float] = []
    for precision in precisions:
        found.append(rounded(x - mp.fsum(found), precision))
    return found


def constants(bits: int) -> Iterator[tuple[str, list[float]]]:
    whole = _PRECISIONS[bits]
    short = whole - (9 if bits == 32 else 12)  # Its product with any exponent is exact.
    yield "LN_2", parts(mp.log(2), short, whole)
    yield "LOG10_2", parts(mp.log10(2), short, whole)
    yield "LOG2_E", parts(1 / mp.log(2), whole, whole)
    yield "LOG10_E", parts(1 / mp.log(10), whole, whole)
    yield "HALF_PI", parts(mp.pi / 2, whole, whole, whole)
    yield "SHORT_HALF_PI", parts(mp.pi / 2, whole - 2, whole)
    yield "TWO_THIRDS", parts(mp.mpf(2) / 3, whole, whole)


def _listed(items: list[str], indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(
        ", ".join(items) + ",", 100, initial_indent=margin, subsequent_indent=margin
    )


def source() -> str:
    tables: dict[str, list[str]] = {}
    for bits, precision in _PRECISIONS.items():
        with mp.workprec(240):
            rows = [(name, terms, "") for name, terms in constants(bits)]
            for name, fit in fits(bits):
                terms, error = polynomial(fit, precision)
                rows.append((name, terms, f"  # Off by {error:.2g} roundings."))
        for name, terms, note in rows:
            texts = [str(np.dtype(f"f{bits // 8}").type(x)) for x in terms]
            row = f"({note}\n{_listed(texts, 8)}\n    )" if note else f"({', '.join(texts)})"
            tables.setdefault(name, []).append(f"    {bits}: {row},\n")
    with mp.workprec(1400):
        turns = int(mp.ldexp(1 / (2 * mp.pi), 64 * 19))
    words = [f"0x{turns >> 64 * k & 2**64 - 1:016X}" for k in reversed(range(20))]
    return (
        '"""Written by `python -m tools.fit_polynomials`. Each table has a row for each width."""\n'
        "\n# fmt: off\n"
        + "".join(f"{name} = {{\n{''.join(rows)}}}\n" for name, rows in tables.items())
        + "# The bits of 1 / 2π, from 64 places before the point.\n"
        + f"TURNS_PER_RADIAN = (\n{_listed(words, 4)}\n)\n"
    )


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
