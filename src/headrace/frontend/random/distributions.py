"""The distributions of `Generator` and `RandomState`, and so the functions of `np.random`."""

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from headrace.expr import FLOAT32, FLOAT64, equal
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.layouts import is_dense
from headrace.frontend.numpy.arrays import as_array, as_shape
from headrace.frontend.random.draws import (
    BOTH,
    draw,
    draw_in_python,
    fill,
    not_negative,
    positive,
    probability,
    real,
    require,
    spread_over,
    whole,
)
from headrace.frontend.signals import Raises, Unsupported
from headrace.frontend.values import Array, Handle, Value, element_type, number

_MOST_POISSON_MEAN = 2.0**63 - 10 * 2.0**31.5  # Ten standard deviations from an overflow.


def _of_both(function: Any) -> Any:
    return registry.method(BOTH, function.__name__)(function)


# In single precision too


@registry.intrinsic
def _standard(
    e: Emitter, rng: Handle, name: str, size: Value, dtype: Value, out: Value, *parameters: Value
) -> Value:
    if (type := element_type(dtype)) not in (FLOAT32, FLOAT64):
        raise Raises(TypeError(f"Unsupported dtype {type.dtype} for {name}"))
    name += "_f" * (type is FLOAT32)
    given = [as_array(e, x, type) for x in parameters]
    if out is None:
        return draw(e, rng, name, size, *given, dtype=dtype)
    if not isinstance(out, Array) or out.type is not type:
        raise Raises(TypeError(f"Supplied output array must be an array of {type.dtype}"))
    if out.buffer.is_swapped or not is_dense(e, out, range(out.ndim)):
        raise Unsupported("`out` must be known to be in C order", "Assign to `out[...]`.")
    message = "size must match out.shape when used together"
    for wanted, extent in zip(shape := as_shape(e, size or ()), out.shape, strict=False):
        e.check(equal(wanted, extent), ValueError, message)
    e.check(equal(out.ndim if size is None else len(shape), out.ndim), ValueError, message)
    spread = spread_over(e, tuple(map(number, out.shape)), given)[1]
    e.will_write(out)
    return fill(e, rng, name, out, spread)


@registry.method(Generator, "random")
def random(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard(rng, "standard_uniform", size, dtype, out)


@registry.method(RandomState, "random", "random_sample")
def random_sample(rng: Any, size: Any = None) -> Any:
    return draw(rng, "standard_uniform", size)


@registry.composite(np.random.ranf, np.random.sample)
def ranf(size: Any = None) -> Any:
    return np.random.random_sample(size)


@registry.method(RandomState, "rand")
def rand(rng: Any, *shape: Any) -> Any:
    return draw(rng, "standard_uniform", shape or None)


@registry.method(RandomState, "randn")
def randn(rng: Any, *shape: Any) -> Any:
    return draw(rng, "standard_normal", shape or None)


@_of_both
def standard_normal(rng: Any, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _standard(rng, "standard_normal", size, _precision(rng, dtype, out), out)


@_of_both
def standard_exponential(rng: Any, size: Any = None, dtype: Any = None, *, out: Any = None) -> Any:
    return _standard(rng, "standard_exponential", size, _precision(rng, dtype, out), out)


@_of_both
def standard_gamma(
    rng: Any, shape: Any, size: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    shape = not_negative(shape, "shape")
    return _standard(rng, "standard_gamma", size, _precision(rng, dtype, out), out, shape)


def _precision(rng: Any, dtype: Any, out: Any) -> Any:
    if isinstance(rng, RandomState) and (dtype is not None or out is not None):
        raise TypeError("the methods of RandomState take neither dtype nor out")
    return np.float64 if dtype is None else dtype


# Continuous


@_of_both
def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = real(high) - real(low)
    require(np.isfinite(width), "high - low range exceeds valid bounds", OverflowError)
    if isinstance(rng, Generator):
        not_negative(width, "high - low")
    return draw(rng, "uniform", size, real(low), width)


@_of_both
def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "normal", size, real(loc), not_negative(scale, "scale"))


@_of_both
def laplace(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "laplace", size, real(loc), not_negative(scale, "scale"))


@_of_both
def gumbel(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "gumbel", size, real(loc), not_negative(scale, "scale"))


@_of_both
def logistic(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "logistic", size, real(loc), not_negative(scale, "scale"))


@_of_both
def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "lognormal", size, real(mean), not_negative(sigma, "sigma"))


@_of_both
def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "exponential", size, not_negative(scale, "scale"))


@_of_both
def rayleigh(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "rayleigh", size, not_negative(scale, "scale"))


@_of_both
def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return draw(rng, "gamma", size, not_negative(shape, "shape"), not_negative(scale, "scale"))


@_of_both
def beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    return draw(rng, "beta", size, positive(a, "a"), positive(b, "b"))


@_of_both
def chisquare(rng: Any, df: Any, size: Any = None) -> Any:
    return draw(rng, "chisquare", size, positive(df, "df"))


@_of_both
def noncentral_chisquare(rng: Any, df: Any, nonc: Any, size: Any = None) -> Any:
    return draw(rng, "noncentral_chisquare", size, positive(df, "df"), not_negative(nonc, "nonc"))


@_of_both
def f(rng: Any, dfnum: Any, dfden: Any, size: Any = None) -> Any:
    return draw(rng, "f", size, positive(dfnum, "dfnum"), positive(dfden, "dfden"))


@_of_both
def noncentral_f(rng: Any, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
    degrees = positive(dfnum, "dfnum"), positive(dfden, "dfden")
    return draw(rng, "noncentral_f", size, *degrees, not_negative(nonc, "nonc"))


@_of_both
def standard_cauchy(rng: Any, size: Any = None) -> Any:
    return draw(rng, "standard_cauchy", size)


@_of_both
def standard_t(rng: Any, df: Any, size: Any = None) -> Any:
    return draw(rng, "standard_t", size, positive(df, "df"))


@_of_both
def pareto(rng: Any, a: Any, size: Any = None) -> Any:
    return draw(rng, "pareto", size, positive(a, "a"))


@_of_both
def power(rng: Any, a: Any, size: Any = None) -> Any:
    return draw(rng, "power", size, positive(a, "a"))


@_of_both
def weibull(rng: Any, a: Any, size: Any = None) -> Any:
    return draw(rng, "weibull", size, not_negative(a, "a"))


@_of_both
def vonmises(rng: Any, mu: Any, kappa: Any, size: Any = None) -> Any:
    return draw(rng, "vonmises", size, real(mu), not_negative(kappa, "kappa"))


@_of_both
def wald(rng: Any, mean: Any, scale: Any, size: Any = None) -> Any:
    return draw(rng, "wald", size, positive(mean, "mean"), positive(scale, "scale"))


@_of_both
def triangular(rng: Any, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    left, mode, right = real(left), real(mode), real(right)
    require(~(left > mode), "left > mode")
    require(~(mode > right), "mode > right")
    require(left != right, "left == right")
    return draw(rng, "triangular", size, left, mode, right)


# Discrete


@_of_both
def poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    lam = real(lam)
    require(lam >= 0, "lam < 0 or lam is NaN")
    require(lam <= _MOST_POISSON_MEAN, "lam value too large")
    return draw(rng, "poisson", size, lam, dtype=int)


@_of_both
def binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    n, p = whole(n), probability(p)
    require(n >= 0, "n < 0")
    return draw(rng, "binomial", size, n, p, dtype=int)


@_of_both
def negative_binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    n, p = positive(n, "n"), probability(p)
    if isinstance(rng, Generator):
        require((p > 0) & ~np.isnan(n), "p <= 0 or n is NaN")
        most_mean = (1 - p) / p * (n + 10 * np.sqrt(n))
        require(~(most_mean > _MOST_POISSON_MEAN), "n too large or p too small")
    return draw(rng, "negative_binomial", size, n, p, dtype=int)


@_of_both
def geometric(rng: Any, p: Any, size: Any = None) -> Any:
    p = probability(p)
    require(p > 0, "p <= 0")
    return draw(rng, "geometric", size, p, dtype=int)


@_of_both
def logseries(rng: Any, p: Any, size: Any = None) -> Any:
    p = probability(p)
    require(p < 1, "p >= 1")
    return draw(rng, "logseries", size, p, dtype=int)


@_of_both
def zipf(rng: Any, a: Any, size: Any = None) -> Any:
    a = real(a)
    require(a > 1, "a <= 1 or a is NaN")
    return draw(rng, "zipf", size, a, dtype=int)


@_of_both
def hypergeometric(rng: Any, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    good, bad, taken = np.int64(whole(ngood)), np.int64(whole(nbad)), np.int64(whole(nsample))
    if isinstance(rng, Generator):
        require((good < 10**9) & (bad < 10**9), "both ngood and nbad must be less than 10**9")
        require((good >= 0) & (bad >= 0) & (taken >= 0), "ngood, nbad or nsample < 0")
        require(taken <= good + bad, "ngood + nbad < nsample")
    return draw(rng, "hypergeometric", size, good, bad, taken, dtype=int)


# Of several variables, which NumPy draws


@registry.intrinsic
def _of_vectors(e: Emitter, size: Value, length: Value) -> Value:
    return *map(number, () if size is None else as_shape(e, size)), length


@_of_both
def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    return draw_in_python(rng, "dirichlet", _of_vectors(size, len(alpha)), float, alpha, size)


@_of_both
def multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    given = np.shape(pvals)
    rows = np.broadcast_shapes(np.shape(n), given[:-1]) if size is None else size
    return draw_in_python(rng, "multinomial", _of_vectors(rows, given[-1]), int, n, pvals, size)


@_of_both
def multivariate_normal(
    rng: Any, mean: Any, cov: Any, size: Any = None, *more: Any, **options: Any
) -> Any:
    shape, given = _of_vectors(size, len(mean)), (mean, cov, size, *more)
    return draw_in_python(rng, "multivariate_normal", shape, float, *given, **options)
