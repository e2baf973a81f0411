"""Each method gives NumPy's or Python's numbers, and refuses the same parameters."""

import itertools
import random

import numpy as np
import pytest

import headrace as hr
from headrace.frontend import registry
from headrace.runtime import generators
from tests.random_numbers.support import GENERATORS, draws_alike, succeeds_alike

EDGES = [-1.0, -0.0, 0.0, 0.01, 0.3, 0.5, 0.9, 1.0, 2.5, 80.0]
ONE = (
    "chisquare exponential geometric logseries pareto poisson power rayleigh standard_gamma "
    "standard_t weibull zipf"
)
TWO = (
    "beta f gamma gumbel laplace logistic lognormal negative_binomial noncentral_chisquare normal "
    "uniform vonmises wald"
)
ARITIES = {1: ONE.split(), 2: TWO.split(), 3: ["noncentral_f", "triangular"]}
each_generator = pytest.mark.parametrize("make", GENERATORS.values(), ids=GENERATORS)


def one_of(rng, names, which, *parameters):
    for k, name in enumerate(names):
        if k == which[0]:
            return getattr(rng, name)(*parameters, 40)
    return None


@each_generator
@pytest.mark.parametrize("arity", ARITIES)
def test_parameters_at_the_edges(make, arity):
    compiled, names = hr.jit(one_of), tuple(ARITIES[arity])
    edges = EDGES if arity < 3 else [-1.0, 0.0, 0.5, 2.5]
    for k, parameters in itertools.product(
        range(len(names)), itertools.product(edges, repeat=arity)
    ):
        if names[k] == "negative_binomial" and not parameters[1] and make is np.random.RandomState:
            continue  # NumPy converts an infinity to an integer.
        given = names, np.array([k]), *parameters
        draws_alike(one_of, lambda: (make(k), *given), compiled)  # noqa: B023


@each_generator
def test_nans_and_infinities(make):
    compiled, names = hr.jit(one_of), ("exponential", "poisson", "geometric")
    for k, x in itertools.product(range(3), (np.nan, np.inf, 1e19)):
        draws_alike(one_of, lambda: (make(k), names, np.array([k]), x), compiled)  # noqa: B023


def counts(rng, n, p):
    return rng.binomial(n, p, 60), rng.hypergeometric(n, 30, 12, 5)


@each_generator
def test_counts(make):
    compiled = hr.jit(counts)
    for n, p in itertools.product((-1, 0, 1, 20, 100, 5000), (-0.1, 0.0, 0.01, 0.4, 0.7, 1.0)):
        draws_alike(counts, lambda: (make(3), n, p), compiled)  # noqa: B023


def shapes(rng, a):
    scalars = rng.normal(), rng.poisson(2), rng.random(), rng.binomial(3.7, 0.5), rng.uniform(a[0])
    plain = rng.standard_normal(3), rng.standard_exponential((2, 3)), rng.standard_cauchy(())
    spread = rng.normal(a, [[1], [2]]), rng.gamma(a[::-1], size=(2, 3)), rng.binomial([3, 9], 0.5)
    return scalars, plain, spread, rng.random(0), rng.normal(np.asarray(a[1]))


def vectors(rng, a):
    normal = rng.multivariate_normal(a, np.eye(3), 2, check_valid="ignore")
    return rng.dirichlet(a), rng.multinomial(9, a / a.sum(), (2, 2)), normal


def choices(rng, a):
    p = a / a.sum()
    single = rng.choice(5), rng.choice(a), rng.choice([-1, 1]), rng.choice(3, p=p)
    many = rng.choice(a, (2, 3)), rng.choice(a, 9, p=p), rng.choice(a, ()), rng.choice(0, 0)
    apart = rng.choice(9, 4, False), rng.choice(a, 2, False, p), rng.choice(7, replace=False)
    return single, many, apart


def shuffles(rng, a):
    rows, items = np.arange(12).reshape(4, 3), [1, 2, 3]
    rng.shuffle(a)
    rng.shuffle(rows)
    rng.shuffle(items)
    return rows, items, rng.permutation(9), rng.permutation(a), rng.permutation(rows)


@each_generator
@pytest.mark.parametrize("function", [shapes, vectors, choices, shuffles])
def test_both_kinds(make, function):
    succeeds_alike(function, lambda: (make(1), np.array([0.2, 0.5, 0.9])))


def weighted(rng, p):
    return rng.choice(3, 4, p=p)


@each_generator
def test_bad_weights(make):
    compiled = hr.jit(weighted)
    for p in [0.5, 0.5], [0.5, 0.6, -0.1], [0.5, 0.5, 1e-7], [0.5, 0.5, np.nan]:
        given = np.array(p)
        assert draws_alike(weighted, lambda: (make(1), given), compiled)[0] == "ValueError"  # noqa: B023
    succeeds_alike(weighted, lambda: (make(1), np.float32([0.5, 0.5, 1e-5])), compiled)


def bounded(rng, low, high):
    draw = rng.integers if isinstance(rng, np.random.Generator) else rng.randint
    wide = draw(low, high), draw(low, high, 9), draw(high, dtype=int), draw([low, 0], high + 1)
    small = [draw(low, high, 9, dtype) for dtype in (np.int32, np.uint16, np.int8)]
    return wide, small, draw(2, size=40, dtype=bool), draw(0, 2**64, 3, np.uint64), draw(0, 0, 0)


@each_generator
def test_integers(make):
    compiled = hr.jit(bounded)
    succeeds_alike(bounded, lambda: (make(1), 3, 100), compiled)
    for low, high in (0, 1), (5, 5), (-7, 9), (0, 129), (0, 2**32), (1, 2**62):
        draws_alike(bounded, lambda: (make(1), low, high), compiled)  # noqa: B023


def only_generator(rng, out):
    single = (
        rng.random(3, np.float32),
        rng.standard_normal(dtype="f"),
        rng.standard_gamma(2, 3, "f"),
    )
    rng.standard_exponential(out=out)
    rng.shuffle(out, axis=1)
    closed = rng.integers(1, 6, 20, endpoint=True), rng.integers(2**63)
    return single, closed, rng.choice(out, 2, axis=1), rng.choice(out), rng.permutation(out, 1)


@pytest.mark.parametrize("bits", generators.BIT_GENERATORS)
def test_generator(bits):
    succeeds_alike(only_generator, lambda: (np.random.Generator(bits(2)), np.zeros((2, 5))))


def of_module(n):
    first = np.random.randn(), np.random.rand(), np.random.ranf(), np.random.random_sample(2)
    np.random.seed(n)
    return first, np.random.rand(2, n), np.random.randn(n), np.random.randint(n)


def test_numpys_module():
    succeeds_alike(of_module, lambda: (3,))


def reals(rng, n):
    total = np.zeros((n, 8))
    for i in range(n):
        total[i, :3] = rng.random(), rng.uniform(-1, i), rng.triangular(0, 4, 1)
        total[i, 3:6] = rng.gauss(1, 2), rng.normalvariate(0, 3), rng.lognormvariate(0, 1)
        total[i, 6:] = rng.expovariate(3), rng.triangular()
    rare = rng.betavariate(1, 2), rng.gammavariate(2, 3), rng.paretovariate(2)
    return total, rare, rng.vonmisesvariate(0, 1), rng.weibullvariate(1, 2)


def picks(rng, n):
    items, order = [3, 1.5, 4], np.arange(n)
    rng.shuffle(order)
    integers = rng.randint(-2, n), rng.randrange(n), rng.randrange(n, 0, -3), rng.getrandbits(40)
    many = rng.choices(order, k=n), rng.choices(range(3), items, k=5), rng.sample(range(n), 3)
    return order, integers, many, rng.choice(items), rng.randrange(2**50), rng.choice("abc")


@pytest.mark.parametrize("function", [reals, picks])
def test_python(function):
    succeeds_alike(function, lambda: (random.Random(1), 301))


def test_python_refuses_an_empty_range():
    assert draws_alike(picks, lambda: (random.Random(1), 0))[0] == "ValueError"


def test_the_manual_names_each_method(request):
    page = (request.config.rootpath / "docs" / "random.md").read_text(encoding="utf-8")
    names = {name for kind, name in registry.ATTRIBUTES if kind in generators.KINDS}
    assert names and not [name for name in names if f"`{name}`" not in page]
