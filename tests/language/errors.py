"""Exceptions that a program raises, and those that Python raises for it."""

import numpy as np

from tests.language import call
from tests.support import sample

A = sample(6)


class Diverged(ArithmeticError):
    def __init__(self, step, state):
        super().__init__(f"diverged at step {step}")
        self.step, self.state = step, state


@call(A, 6)
@call(A, 5, raises=AssertionError)
@call(A[:0], 0, raises=AssertionError)
def assertions(a, n):
    assert len(a)
    assert a.shape == (n,), f"expected {n} values, not {a.shape}"
    return a * n


@call(A, 9.0)
@call(A, 0.0, raises=ValueError)
@call(A, -1.0, raises=NotImplementedError)
def raise_in_a_loop(a, limit):
    if limit < 0:
        raise NotImplementedError
    for i in range(len(a)):
        if a[i] > limit:
            raise ValueError(f"{{a}}[{i}] = {a[i]:.2f} is over {limit}")
        a[i] *= 2


@call(A, 2)
@call(A, 50, raises=Diverged)
def raise_own_class(a, steps):
    for step in range(steps):
        a = a * 3
        if np.abs(a).max() > 100:
            raise Diverged(step, a)
    return a


@call(A, 5, 1)
@call(A, 6, 1, raises=IndexError)
@call(A, -7, 1, raises=IndexError)
@call(A, 0, 0, raises=ZeroDivisionError)
def unused_results_still_raise(a, i, n):
    a[i]
    1 / n
    return n


@call(A, 0)
@call(A, 1, raises=TypeError)
@call(A, 2, raises=ValueError)
@call(A, 3, raises=KeyError)
@call(A, 4, raises=IndexError)
@call(A, 5, raises=AttributeError)
def mistakes_raise_only_when_reached(a, mistake):
    for k in range(mistake, mistake + 1):
        if k == 1:
            return a[0] + None
        if k == 2:
            _x, _y = a
        if k == 3:
            return {"x": a}["y"]
        if k == 4:
            return (a, a)[k]
        if k == 5:
            return a.nothing
    return None
