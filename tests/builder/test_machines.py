"""State machines of any shape do what following their edges does, and counting ones are loops."""

import itertools
import random

import numpy as np
import pytest

import headrace as hr
from headrace.ir import Loop, Map, While
from headrace.transforms.loops.loop_to_map import LoopToMap
from tests.transforms.support import interpreted, nodes

SIZES = (0, 1, 4, 7)
MIX = "(old * 31 + {number} + 5 * i + 11 * j) % 10007"


def follow(edges, size):
    """What the states leave in `trace`; None if they do not end. Those in capitals do nothing."""
    state, values = "START", {"N": size, "trace": [0]}
    for _ in range(150):
        if state.islower():
            old = {"old": values["trace"][0]}
            values["trace"][0] = eval(MIX.format(number=sum(state.encode())), values | old)
        leaving = (x for x in edges if x[0] == state and eval(x[2] or "True", values))
        if (edge := next(leaving, None)) is None:
            return values["trace"][0]
        values |= {name: eval(text, values) for name, text in edge[3].items()}
        state = edge[1]
    return None


def build(edges):
    b = hr.Builder("machine")
    b.add_array("sized", ["N"], hr.int8)
    b.add_array("trace", [1], hr.int64)
    labels = dict.fromkeys(label for edge in edges for label in edge[:2])
    states = {label: b.add_state(label) for label in labels}
    for label in filter(str.islower, labels):
        code = f"new = {MIX.format(number=sum(label.encode()))}"
        states[label].add_tasklet("mix", {"old": "trace[0]"}, code, {"new": "trace[0]"})
    for source, target, condition, assignments in edges:
        b.add_edge(states[source], states[target], condition, assignments)
    return b.build()


def checked(edges, natively=False):
    sdfg = build(edges)
    for size in SIZES:
        if (expected := follow(edges, size)) is not None:
            trace = np.zeros(1, np.int64)
            (sdfg if natively else interpreted(sdfg))(np.zeros(size, np.int8), trace)
            assert trace[0] == expected, (size, edges)
    return sdfg


def guard_first(start, test, step, leave=None):
    return [
        ("START", "GUARD", None, {"i": start, "j": "0"}),
        ("GUARD", "body", test, {}),
        ("GUARD", "after", leave, {}),
        ("body", "GUARD", None, {"i": step}),
    ]


def exit_first(start, leave, step):
    first, stay, exit, back = guard_first(start, None, step, leave)
    return [first, exit, stay, back]


def step_then_test(start, test, step):
    return [
        ("START", "body", None, {"i": start, "j": "0"}),
        ("body", "LATCH", None, {"i": step}),
        ("LATCH", "body", test, {}),
        ("LATCH", "after", None, {}),
    ]


def one_state(start, test, step):
    return [
        ("START", "body", None, {"i": start, "j": "0"}),
        ("body", "body", test, {"i": step}),
        ("body", "after", None, {}),
    ]


def rotated(start, test, step):
    (_, first, _, assignments), *others = step_then_test(start, test, step)
    return [("START", first, "0 < N", assignments), *others]


def with_exit(condition, target, assignments):
    *others, back = guard_first("0", "i < N", "i + 1")
    return [*others, ("body", target, condition, assignments), back]


NEST = [
    ("START", "OUTER", None, {"i": "0", "j": "0"}),
    ("OUTER", "INNER", "i < N", {"j": "i"}),
    ("OUTER", "after", "i >= N", {}),
    ("INNER", "body", "j >= 0", {}),
    ("INNER", "OUTER", "not j >= 0", {"i": "i + 1"}),
    ("body", "INNER", None, {"j": "j - 2"}),
]

COUNTING = {
    "below": guard_first("0", "i < N", "i + 1", "i >= N"),
    "up to": guard_first("1", "i <= N", "2 + i"),
    "above": guard_first("N", "i > 0", "i - 1"),
    "down to": guard_first("N - 1", "-2 <= i", "i - 3", "not -2 <= i"),
    "shifted": guard_first("0", "N - i > 2", "i + 1"),
    "unequal rising": guard_first("0", "i != N", "i + 1", "N == i"),
    "unequal falling": guard_first("2 * N", "i != -2", "i - 2"),
    "exit first": exit_first("0", "i >= N", "i + 2"),
    "step then test": step_then_test("0", "i < N", "i + 2"),
    "step then test, falling": step_then_test("N", "i >= 3", "i - 2"),
    "one state": one_state("0", "i + 1 < N", "i + 1"),
    "one state, falling": one_state("N", "i > 1", "i - 3"),
    "rotated": rotated("0", "i != N", "i + 1"),
    "break": with_exit("trace[0] % 3 == 0", "after", {}),
    "continue": with_exit("i % 2 == 0", "GUARD", {"i": "i + 1", "j": "j + i"}),
    "nest": NEST,
    "negated": guard_first("0", "-i > -N", "-(-1 - i)"),
    "terms that cancel": [
        *guard_first("0", "i < N", "")[:3],
        ("body", "SHIFT", None, {"i": "i + N // 2"}),
        ("SHIFT", "GUARD", None, {"i": "i - N // 2 + 2"}),
    ],
    "part of the step after the test": [
        *step_then_test("N", "", "i - 1")[:2],
        ("LATCH", "body", "i > 0", {"i": "i - 2"}),
        ("LATCH", "after", None, {}),
    ],
}

NOT_COUNTING = {
    "may step over": guard_first("0", "i != N", "i + 2"),
    "may start beyond": guard_first("3", "i != N", "i + 1"),
    "may not test in time": step_then_test("0", "i != N", "i + 1"),
    "moves away": guard_first("3", "i < N", "i - 1"),
    "doubles": guard_first("1", "i < N", "2 * i"),
    "step of unknown sign": guard_first("0", "i < 9", "i + N"),
    "fractional bound": guard_first("0", "i < N / 2", "i + 1"),
    "bound in data that changes": guard_first("0", "i <= trace[0] % 5", "i + 1"),
    "variable in another term": guard_first("0", "i + i // 2 < N", "i + 1"),
    "steps differ": with_exit("i == 1", "GUARD", {"i": "i + 2"}),
    "bound changes": [
        *guard_first("0", "i < N + j", "i + 1")[:3],
        ("body", "GUARD", None, {"i": "i + 1", "j": "-i"}),
    ],
    "two entries": [
        ("START", "left", "N % 2 == 0", {"i": "0", "j": "1"}),
        ("START", "right", None, {"i": "1", "j": "0"}),
        ("left", "right", "i < N", {"i": "j + 1", "j": "i + 1"}),
        ("right", "left", "j < N", {"i": "i + 1"}),
        ("right", "after", None, {}),
    ],
}


@pytest.mark.parametrize("name", COUNTING)
def test_a_cycle_that_counts_is_a_loop(name):
    sdfg = checked(COUNTING[name], natively=name == "nest")
    assert len(nodes(sdfg, Loop)) == 1 + (name == "nest")
    assert not nodes(sdfg, While)


@pytest.mark.parametrize("name", NOT_COUNTING)
def test_any_other_cycle_still_runs(name):
    sdfg = checked(NOT_COUNTING[name], natively=name == "two entries")
    assert len(nodes(sdfg, While)) == 1
    assert not nodes(sdfg, Loop)


@pytest.mark.parametrize(
    ("start", "test", "step", "touched"),
    [
        ("0", "i < N", "i + 1", slice(None)),
        ("N - 1", "i >= 0", "i - 2", slice(None, None, -2)),
        ("1", "i < N", "i + S", slice(1, None, 3)),
        ("bounds[0]", "i < bounds[1]", "i + 1", slice(2, 5)),
    ],
)
def test_a_raised_loop_can_become_a_map(start, test, step, touched):
    b = hr.Builder("fill")
    b.add_symbol("S", positive=True)
    b.add_array("a", ["N"], hr.float64)
    b.add_array("bounds", ["S"], hr.uint8)
    before, guard, body = (b.add_state() for _ in range(3))
    b.add_edge(before, guard, assignments={"i": start})
    b.add_edge(guard, body, test)
    b.add_edge(body, guard, assignments={"i": step})
    body.add_tasklet("store", {}, "x = i + 1", {"x": "a[i]"})
    sdfg = b.build().apply(LoopToMap)
    assert nodes(sdfg, Map)
    a, expected = np.zeros(8), np.zeros(8)
    expected[touched] = np.arange(1, 9)[touched]
    sdfg(a, np.array([2, 5, 0], np.uint8))
    np.testing.assert_array_equal(a, expected)


def test_symbols_and_numbers_serve_as_their_text_does():
    def graph(size, start, last):
        b = hr.Builder("given")
        b.add_array("a", [size], hr.int64)
        b.add_symbol("M")
        b.add_transient("t", [size], hr.int64)
        first, second = b.add_state(), b.add_state()
        b.add_edge(first, second, assignments={"i": start, "j": last})
        second.add_tasklet("store", {}, "x = i + j", {"x": "a[0]"})
        return b.build()

    n, m = hr.symbol("N"), hr.symbol("M")
    sdfg, a = graph(2 * n + 1, np.int8(-3), (-m) ** 2 // 2 - n % 3), np.zeros(9, np.int64)
    assert repr(sdfg) == repr(graph("2 * N + 1", "-3", "(0 - M) ** 2 // 2 - N % 3"))
    sdfg(a, M=5)
    assert a[0] == -3 + 12 - 1
    with pytest.raises(ValueError, match=r"a size is made of .*, in 'N / 2'"):
        graph(n / 2, 0, 0)
    with pytest.raises(ValueError, match="more than 64 bits"):
        graph(n, -(2**70), 0)


def random_condition(rng):
    left = rng.choice(["i", "j", "i + 1", "N - i", "trace[0] % 4"])
    return f"{left} {rng.choice(['<', '<=', '>', '>=', '!='])} {rng.choice(['N', '2', 'j'])}"


def random_assignments(rng):
    chosen = (x for x in "ij" if rng.random() < 0.4)
    return {x: rng.choice([f"{x} + 1", f"{x} + 2", f"{x} - 1", "i", "j", "N"]) for x in chosen}


def random_machine(rng):
    """A chain of states, or a loop, with further edges from and to anywhere."""
    if rng.random() < 0.5:
        edges = list(rng.choice(list(COUNTING.values())))
    else:
        labels = [rng.choice("sssS") + str(k) for k in range(rng.randint(2, 7))]
        edges = [("START", labels[0], None, {"i": "0", "j": "1"})]
        edges += [(x, y, None, random_assignments(rng)) for x, y in itertools.pairwise(labels)]
    labels = sorted({edge[1] for edge in edges})
    for _ in range(rng.randint(1, len(labels))):
        edge = *rng.choices(labels, k=2), random_condition(rng), random_assignments(rng)
        edges.insert(1, edge)
    return edges


@pytest.mark.parametrize("seed", range(4))
def test_random_machines(seed):
    rng, count = random.Random(seed), 0
    while count < 15:
        edges = random_machine(rng)
        if sum(follow(edges, size) is not None for size in SIZES) < 2:
            continue
        try:
            checked(edges)
            count += 1
        except ValueError as error:
            assert "never taken" in str(error)


def test_no_state_is_duplicated():
    """Copying states to make this reducible would take exponentially many."""
    labels = [f"s{k}" for k in range(7)]
    edges = [("START", labels[0], None, {"i": "0", "j": "0"})]
    for source, (k, target) in itertools.product(labels, enumerate(labels)):
        edges.append((source, target, f"i < N and trace[0] % 7 == {k}", {"i": "i + 1"}))
    assert repr(checked(edges)).count("10007") == len(labels)


def test_a_long_chain_of_states():
    b = hr.Builder("chain")
    b.add_array("out", [1], hr.int64)
    states = [b.add_state() for _ in range(1200)]
    for k, (source, target) in enumerate(itertools.pairwise(states)):
        b.add_edge(source, target, assignments={"i": "i + 1" if k else 1})
    states[-1].add_tasklet("store", {}, "x = i", {"x": "out[0]"})
    out = np.zeros(1, np.int64)
    interpreted(b.build())(out)
    assert out[0] == 1199
