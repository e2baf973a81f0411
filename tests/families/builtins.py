import functools
import itertools
import operator

import numpy as np

from tests.families import case
from tests.support import sample

A = sample(7)


@case(7, -2)
@case(-7.5, 2)
@case(True, True)
@case(np.float32(2.5), 3)
@case(sample(4, dtype=np.int16), 3)
@case(1, 0, raises=ZeroDivisionError)
@case(1.5, 0, raises=ZeroDivisionError)
def arithmetic_operators(x, y):
    return (
        (x + y, x - y, x * y, x / y, x // y, x % y, x**y, -x, +x, abs(x), divmod(x, y), pow(x, 2)),
        (x == y, x != y, x < y, x <= y, x > y, x >= y),
    )


@case(-13, 2)
@case(np.uint8(200), 1)
@case(1, -1, raises=ValueError)
@case(1.0, 1, raises=TypeError)
def bitwise_operators(x, y):
    return x & y, x | y, x ^ y, ~x, x << y, x >> y, functools.partial(pow, 3, mod=7)(y)


@case(45, 3)
@case(sample(4, dtype=int), 3)
def operators_in_place(x, y):
    x += y
    x *= y
    x -= 1
    x **= 2
    x //= y
    x <<= y
    x |= 5
    x ^= y
    x >>= 1
    x &= 1023
    x %= 37
    z = x * 1.0
    z /= y
    return x, z


@case(sample(3, 3), sample(3, 3, seed=1))
def matrix_operators(a, b):
    a @= b
    return a @ b


@case(1 + 2j, 0.5 - 1j)
@case(1j, 0j, raises=ZeroDivisionError)
def complex_operators(z, w):
    return z * w - z / w, z**2, z**w, abs(z), z == w, z.real, z.imag, z.conjugate()


@case(A, 3, None)
@case(A[:1], 0, 1.5)
def tests_of_truth_and_membership(a, n, x):
    return (
        (bool(n), not n, operator.truth(a[:1]), operator.not_(a[0]), bool([n]), bool(range(n))),
        (x is None, x is not None, operator.is_(x, None), operator.is_not(x, None)),
        (n in (1, 3), n not in [0], a[0] in a, n in range(2, 9), operator.contains(a, 9)),
    )


@case(A, raises=ValueError)
def truth_of_many_elements(a):
    return bool(a)


@case(-2.5)
@case(7)
@case(np.float32(3.5))
@case(float("nan"), raises=ValueError)
@case(float("inf"), raises=OverflowError)
@case(1j, raises=TypeError)
def conversions(x):
    return int(x), float(x), complex(x), complex(x, 2), round(x), operator.index(int(x))


@case(2.675, 2)
@case(1250, -2)
def rounding_to_digits(x, digits):
    return round(x, digits)


@case(2.5)
@case(A)
def types(x):
    kind = type(x)
    return (
        kind is float,
        isinstance(x, (int, np.ndarray)),
        issubclass(kind, float),
        hasattr(x, "ndim"),
    )


@case(A, 2, 3)
@case(A, 5, -2)
@case(A[:0], 0, 1)
@case(A, 0, 0, raises=ValueError)
def iterators(a, start, step):
    steps = range(start, len(a) // 2, step)
    return (
        (len(steps), list(steps), list(reversed(steps)), list(steps[1:]), a[slice(start, None)]),
        list(enumerate(a, start)),
        list(zip(a, steps, strict=False)),
        list(map(operator.mul, a, a[1:])),
        list(filter(lambda x: x > 0, a)),
        list(itertools.product(steps, (1, 2))),
    )


@case(A, raises=ValueError)
def zip_of_unequal_lengths(a):
    return list(zip(a, a[2:], strict=True))


@case(A)
@case(np.array([1.0, np.nan, 3.0, 0.0]))
@case(A[:0], raises=TypeError)
def folds(a):
    return (
        (sum(a), sum(a, 10), any(a), all(a), functools.reduce(operator.sub, a)),
        (min(a), max(a), max(a, key=abs), min(a[:0], default=None), sorted(a, key=abs)),
        (next((x for x in a if x > 0), None), max((x, i) for i, x in enumerate(a))),
    )


@case(1, 1.0)
@case(2, np.float32(1.5))
@case(float("nan"), 1.0)
def extremes_keep_their_type(x, y):
    return min(x, y), max(x, y), max(y, x, 0), min((x, y))


@case(3, 2.5)
def text(n, x):
    return str(x), repr(n), format(x, ".3e"), "{} of {:4}".format(x, n), f"{n:03}" + "%.1f" % x  # noqa: UP031, UP032


@case(1, 2.5)
@case(-3, 2.5)
@case(3, 2.5, raises=IndexError)
def tuples(k, x):
    items = (k, x, None)
    joined = items[1:] + tuple(range(2)) * 2
    return items[k], joined, joined.index(x), items == (1, x, None), items != joined, len(joined)


@case(1, 2.5)
@case(9, 2.5, raises=IndexError)
def lists(k, x):
    items = [x, 1, 2] * 2
    items.append(k)
    items.extend((x, 4))
    items.insert(1, 7)
    items[2:4] = [x]
    items[k] = 0
    del items[k + 1]
    kept = items.copy()
    items.reverse()
    items += list((5, 6))  # noqa: C410
    return items.pop(), items.pop(0), items.index(x), items, operator.add(kept, [k]), kept == items


@case(1, 2.5)
@case(3, 2.5, raises=KeyError)
def dictionaries(k, x):
    table = dict([(1, x), (2, k)], name="grid")
    kept = table.copy()
    table[k] += 1
    del table[2]
    table.update(rate=x)
    found = table.pop("name"), table.get(k), table.get("other", 0), k in table, len(table)
    return found, table, list(kept.keys()), list(kept.values()), list(kept.items())


@case(A)
def item_functions(a):
    items = [a, 1]
    operator.setitem(a, 0, operator.getitem(a, -1))
    operator.delitem(items, 1)
    print(end="")
    return items


@case(sample(5))
def more_iterators(a):
    pairs = [x * y for x, y in itertools.combinations(a, 2)]
    steps = [y - x for x, y in itertools.pairwise(a)]
    return pairs, steps, sum(itertools.chain(a, (1.0, 2.0))), len(a) in {4, 5}


def chunks(a, size):
    for start in range(0, len(a), size):
        if a[start] > 1:
            return
        yield a[start : start + size]


@case(sample(11), 3)
def generator_helpers(a, size):
    total = 0.0
    for outer in chunks(a, size):
        for inner in chunks(outer, 2):
            inner *= 2
            total += inner.sum()
        if total > 2:
            break
    return total


@case(50, 2**61 - 1)
def hashes_wider_than_64_bits_on_the_way(n, prime):
    fnv, state, rolling = 2166136261, 12345, 0
    for k in range(n):
        fnv *= 0x9E3779B97F4A7C1
        fnv = (fnv ^ k) & 0xFFFFFFFF
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**48
        rolling = (k + rolling * 1_000_000_007) % prime
    return fnv, state, rolling


@case(sample(40))
def a_long_list_changes_anywhere(a):
    times, now = [], 0.0
    for x in a:
        times.append(now)
        now += x
    times.reverse()
    times.insert(1, a[0])
    times[3] = a[1]
    return times.pop(0), times.pop(-3), np.array(times)


@case(sample(4))
def less_common_builtins(a):
    options = {"scale": 2}
    options.update(shift=a[0])
    affine = functools.partial(lambda x, scale, shift: scale * x + shift, **options)
    first = next(x for x in a if x < 9)
    return affine(a), sorted([a[0], a[1], a[2]]), first, hasattr(a, "shape"), pow(len(a), 77, 1009)
