"""Lists, tuples, dictionaries, slices and records."""

import dataclasses
from typing import NamedTuple

import numpy as np

from tests.language import call
from tests.support import sample

A, M = sample(20), sample(20, 3)


@call(A)
@call(A[:0])
def list_of_numbers_grows(a):
    found = [0.5]
    for x in a:
        if x > 0:
            found.append(x)
    return found, np.array(found), len(found), found[-1], sum(found), found[1::2]


@call(A)
def list_of_tuples_grows(a):
    peaks = []
    for i in range(1, len(a) - 1):
        if a[i - 1] < a[i] > a[i + 1]:
            peaks.append((i, a[i]))
    return peaks, np.array(peaks), [i for i, _ in peaks], max(peaks, key=lambda peak: peak[1])


@call(A, 30)
@call(A, 0)
def list_of_arrays_grows(u, steps):
    history = [u.copy()]
    for _ in range(steps):
        u *= 0.5
        history.append(u.copy())
    return np.array(history), history[-1]


@call(A)
def list_of_ragged_arrays(a):
    parts = []
    for i in range(len(a)):
        parts.append(a[:i] * 2)
    return parts, [part.sum() for part in reversed(parts)]


@call(A, 25)
def list_feeds_its_own_growth(a, steps):
    levels, numbers = [a * 1], [0, 1]
    while len(numbers) < steps:
        numbers.append(numbers[-1] + numbers[-2])
        levels.append(levels[-1] / 2)
    return numbers, levels[-2]


@call(40)
def list_as_a_stack(n):
    stack, leaves = [(0, n)], 0
    while stack:
        low, high = stack.pop()
        if high - low > 3:
            stack.append((low, (low + high) // 2))
            stack.append(((low + high) // 2, high))
        else:
            leaves += low
    return leaves


@call(A)
def two_names_hold_one_list(a):
    first = []
    second = first
    for x in a:
        second += [x]
    return first, len(second)


@call(A, 5)
def list_items_change_in_a_loop(a, steps):
    totals, fields = [0.0, 0.0, 0.0], [a * 1, a * 2]
    for i in range(steps):
        totals[i % 3] += a[i]
        fields[i % 2] += 1
        fields.reverse()
    return totals, fields


@call(M)
def comprehensions(m):
    x = 5
    sums = [x.sum() for x in m if x[0] > 0]
    pairs = [(i, j) for i in range(len(m)) for j in range(i) if m[i, 0] < m[j, 0] - 2]
    table = np.array([[i * j for j in range(3)] for i in range(len(m))])
    return x, sums, pairs, table, {k: m[k, 0] for k in (1, 2)}


@call(A)
def items_of_a_growing_list_change(a):
    sums = [x for x in a if x > 0]
    for i in range(1, len(sums)):
        sums[i] += sums[i - 1]
    return sums


@call(M, 18)
def lists_of_lists(m, n):
    positive = [[x for x in row if x > 0] for row in m]
    return [sum(row, 0.0) for row in positive], np.array(
        [[x * j for j in range(n)] for x in m[:, 0]]
    )


@call(20)
def list_is_rebuilt_in_a_loop(n):
    row = [1]
    for _ in range(n):
        row = [1] + [row[j] + row[j + 1] for j in range(len(row) - 1)] + [1]
    return row


@call(A)
def generator_sees_what_its_loop_writes(a):
    for i, x in enumerate(a[k] for k in range(len(a) - 1)):
        a[i + 1] += x


@call(A, M)
def generators_as_arguments(a, m):
    return (
        sum(x * y for x, y in zip(a, m[:, 0], strict=True)),
        max(abs(x) for x in a),
        any(row[0] > 1 for row in m),
        all(a[i] < 0 for i in range(99)),
        tuple(n + 1 for n in m.shape),
    )


@call(M, (sample(3), 2, sample(3, dtype=int)))
def iteration_gives_views_and_items(m, terms):
    for k, (row, x) in enumerate(zip(m, reversed(m[:, 0]), strict=False), 1):
        for term in terms:
            row += term * k + x
    for x, y, z in m:
        m[0, 0] += x * y - z


@call(M, slice(1, None, 2), 0)
@call(M, slice(None, -1), 1)
def slices_are_values(m, rows, axis):
    inner = slice(1, -1)
    key = [slice(None)] * m.ndim
    key[axis] = inner
    for i in range(len(m)):
        window = slice(i, i + 2)
        m[window] += 1
    return m[rows], m[tuple(key)], m[inner, ...], inner.start, m[np.s_[::2, 0]]


@call({"u": A, "rate": 0.5, "steps": 3})
def dictionaries(given):
    state = {"u": given["u"], "time": 0}
    for _ in range(given["steps"]):
        state["u"] = state["u"] * given["rate"]
        state["time"] += given.get("dt", 0.1)
    given["u"][0] = 1
    return state, "rate" in given, list(given)


class Particles(NamedTuple):
    position: np.ndarray
    velocity: np.ndarray
    mass: float = 2.0

    def energy(self):
        return self.mass * (self.velocity**2).sum() / 2


@call(Particles(A, A * 2), 3)
def named_tuples(particles, steps):
    for _ in range(steps):
        position, velocity, _mass = particles
        particles = Particles(position + velocity, velocity=-particles.velocity)
    return particles._replace(mass=1.0), particles.energy(), particles[0]


@dataclasses.dataclass
class Grid:
    u: np.ndarray
    spacing: float
    boundary: str = "fixed"

    @property
    def length(self):
        return self.spacing * len(self.u)

    def smooth(self, weight=0.25):
        self.u[1:-1] += weight * (self.u[2:] - self.u[:-2])


@call(Grid(A, 0.1))
@call(Grid(A[:7].copy(), 0.2, "periodic"))
def dataclasses_and_methods(grid):
    grid.smooth()
    if grid.boundary == "periodic":
        grid.u[0] = grid.u[-2]
    grid.u *= 2
    return grid.length


@call(4, 1)
@call(0, 3)
def list_that_may_be_empty(x, k):
    moves = []
    if x > 0:
        moves.append(x - 1)
    if x < 9:
        moves.append(x + 1)
    if len(moves):
        moves[k % len(moves)] += 10
        return moves[k % len(moves)], moves.pop(k % len(moves))
    return x


@call(np.ones(1), raises=TypeError)
def array_is_in_no_set(a):
    return a in {0, 1}


@call({"a": 1, "b": 2.0}, {"b": 3, "a": 4})
def keys_compare_as_sets(first, second):
    keys = first.keys()
    total = sum(first[key] for key in keys)
    return keys == second.keys(), len(keys), "a" in keys, list(keys), sorted(keys), total
