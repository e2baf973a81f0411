"""Compiled code sees what a callback changes, or says that it cannot."""

import numpy as np
import pytest

import headrace as hr
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*runs in Python")

COUNT, TALLY = 0, {"calls": 0}


class Schedule:
    rate = 1.0

    def __init__(self):
        self.time, self.is_done, self.u = 0, False, np.zeros(2)
        self.log, self.table, self.rule = [], {"gain": 1.0, "offset": 0.5}, np.sin

    def advance(self):
        self._decay()
        self.time += 0.25
        self.is_done = self.time > 0.6

    def _decay(self):
        self.rate *= np.float64(0.5)

    def renew(self):
        self.u = np.ones(2)

    def tune(self):
        self.table["gain"] = np.float32(2.0)

    def scale(self):
        self.table.update(gain=3.0)

    def forget(self):
        self.time = None


def count():
    global COUNT
    COUNT += 1


def tally():
    TALLY["calls"] += 1


def attributes(schedule, a):
    before = schedule.time
    for i in range(len(a)):
        a[i] = schedule.rate
        schedule.advance()
        if schedule.is_done:
            break
    return before, schedule.time, schedule.rate


def global_number(schedule, a):
    start = COUNT
    for i in range(len(a)):
        count()
        a[i] = COUNT - start


def items(schedule, a):
    for i in range(len(a)):
        a[i] = schedule.table["gain"] + schedule.table["offset"]
        schedule.tune()


def global_items(schedule, a):
    for i in range(len(a)):
        a[i] = TALLY["calls"] % 5
        tally()


def changes_that_nothing_reads(schedule, a):
    for i in range(len(a)):
        a[i] = schedule.u[0] + schedule.table["gain"]
        schedule.log.append(i)
    schedule.renew()
    schedule.tune()


@pytest.mark.parametrize(
    "function", [attributes, global_number, items, global_items, changes_that_nothing_reads]
)
def test_matches_python(function):
    program = hr.program(function)
    for _ in range(2):
        expected, actual = ((Schedule(), np.zeros(5)) for _ in range(2))
        assert_same(program(*actual), function(*expected))
        assert_same(actual, expected)


def test_variable_of_a_closure_and_a_callback_that_is_an_argument():
    level = 1.0

    def double():
        nonlocal level
        level *= 2

    @hr.program
    def run(step: hr.callback(None)):
        step()
        return level

    assert [run(lambda: None), run(double), run(double)] == [1.0, 2.0, 4.0]


def new_array(schedule):
    schedule.renew()
    return schedule.u + 1


def new_item(schedule):
    total = 0.0
    for _ in range(100):
        total += schedule.table["gain"]
        schedule.scale()
    return total


def switch(schedule):
    schedule.rule = np.cos


def new_function(schedule):
    x = schedule.rule(1.0)
    switch(schedule)
    return schedule.rule(x)


def other_type(schedule):
    schedule.forget()
    return schedule.time


def record(items):
    items.extend({1})


def own_list(schedule):
    items = [0]
    record(items)
    return items


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (new_array, "changed u"),
        (new_item, "changed gain"),
        (new_function, "changed rule"),
        (other_type, "given time a type"),
        (own_list, "a list"),
    ],
)
def test_a_change_that_would_be_missed_is_an_error(function, cause):
    with pytest.raises((RuntimeError, TypeError), match=cause):
        hr.program(function)(Schedule())


def test_callback_runs_under_the_error_state_of_the_program():
    @hr.program
    def strictly(a):
        with np.errstate(divide="raise"):
            hr.callback(np.log)(a)

    with pytest.raises(FloatingPointError):
        strictly(np.zeros(1))
