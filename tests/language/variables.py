"""Variables whose shape, type or memory depends on the path taken."""

import numpy as np

from tests.language import call
from tests.support import sample

A, B, M = sample(6), sample(6, seed=1), sample(4, 5)


@call(A, B, 3)
@call(A, B, 0)
@call(A, A, 4)
def buffers_swap(old, new, steps):
    for _ in range(steps):
        new[1:-1] = old[:-2] + old[2:]
        old, new = new, old
    return old, new


@call(A, 5)
def three_time_levels(u, steps):
    previous, before = u.copy(), u * 2
    for _ in range(steps):
        u, previous, before = u - previous + before[::-1], u, previous
    return u, previous, before


@call(A, 4)
def array_from_an_earlier_iteration_survives(a, steps):
    kept = a
    for step in range(steps):
        fresh = a * step
        if step == 1:
            kept = fresh
        fresh += 1
    return kept, fresh


@call(A, 3)
def names_come_to_share_memory(a, steps):
    x, y, z = a.copy(), a.copy(), a.copy()
    for _ in range(steps):
        z[1:] += x[:-1]
        z, y = y, x
    return x, y, z


@call(sample(13))
@call(sample(1))
def array_shrinks(a):
    while len(a) > 1:
        a = a[:-1:2] + a[1::2]
    return a


@call(A, 3)
def array_grows(a, steps):
    for _ in range(steps):
        larger = np.zeros(2 * len(a))
        larger[::2] = a
        a = larger
    return a


@call(M, 3)
@call(M, 2)
def view_turns_in_a_loop(a, steps):
    for _ in range(steps):
        a = a[1:].T
        a += 1
    return a


@call(A, B)
@call(B, A)
def write_through_a_chosen_view(a, b):
    chosen = a[1:] if a[0] > b[0] else b[:0:-1]
    doubled = a * 2
    chosen += a[:-1]
    return doubled, chosen


@call(A.astype(np.float32), 0)
@call(A.astype(np.float32), 3)
def number_changes_type(a, steps):
    total, scale = 0, 1
    for i in range(steps):
        total += a[i]
        scale /= 2
    return total, scale


@call(sample(4, dtype=np.int32), 0)
@call(sample(4, dtype=np.int32), 2)
def array_changes_dtype(a, steps):
    for _ in range(steps):
        a = a / 2
    return a


@call(M, 0)
@call(M, 3)
def number_becomes_an_array(m, steps):
    total = 0
    for i in range(steps):
        total += m[i]
    return total


@call(M)
@call(-M)
def rank_depends_on_data(m):
    return (m[0] if m[0, 0] > 0 else m) * 2


@call(A)
@call(-abs(A))
def shape_depends_on_data(a):
    positive = a[a > 0]
    return positive, np.ones((int(abs(a[0]) * 3), len(positive))), positive.sum()


@call(M)
@call(M[:0])
def starts_as_none(m):
    best = previous = None
    change = 0.0
    for row in m:
        if best is None or row[0] > best:
            best = row[0]
        if previous is not None:
            change += abs(row - previous).sum()
        previous = row
    return best, previous, change


@call(3)
@call(0, raises=UnboundLocalError)
def loop_variable_outlives_its_loop(n):
    for i in range(n):
        square = i * i
    return i, square


@call(4)
def loop_ignores_changes_to_its_variables(n):
    total = 0
    for i in range(n):
        n -= 1
        i *= 3
        total += i
    return total, n, i


@call(A, 0.0)
@call(A, 9.0)
def loops_with_else(a, limit):
    for place, x in enumerate(a):  # noqa: B007
        if x > limit:
            break
    else:
        place = -1
    k = 0
    while k < len(a):
        if a[k] < -limit:
            break
        k += 1
    else:
        k = None
    return place, k


@call(M)
def else_continues_the_outer_loop(m):
    count = 0
    for i in range(len(m)):
        for j in range(m.shape[1]):
            if m[i, j] > 1.2:
                break
            count += 1
        else:
            continue
        count += 100
    return count


@call(A)
def assignment_happens_in_order(a):
    i = 1
    i, a[i] = 3, 7.0
    a[i], i = 8.0, 0
    first, *middle, last = (a[0], a[1], a[2], a[3])
    x = y = a * 2
    x += 1
    (p, q), r = a[:2], (z := a[2]) + z
    return first, middle, last, y, p, q, r


@call(A, 3)
def tuple_is_carried(a, steps):
    state = (a, 0, (1.0, None))
    for i in range(steps):
        state = (state[0] * 2, state[1] + i, (state[2][0] / 2, a[i]))
    return state


@call(A, 0)
@call(A, 2)
def boolean_operators_give_an_operand(a, n):
    return n or a[0], n and 1 / n, 0 < n < 3 <= len(a), n > 9 and a[n + 99], not n
