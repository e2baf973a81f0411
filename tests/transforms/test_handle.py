"""The handle: matches, history, calls, and transformations that users define."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

import headrace as hr
from headrace import transforms as T
from tests.support import sample
from tests.transforms.support import behaves, nodes, refuses, sdfg_of

WEIGHTS = np.arange(3.0)


def scan(a, b, options, exact=True):
    for i in range(len(a)):
        b[i] = a[i] * options["gain"] + WEIGHTS[1]
    for i in range(1, len(a)):
        b[i] += b[i - 1]
    return b.sum() if exact else 0


ARGS = sample(5), sample(5), {"gain": 2.0}


def test_matches_refusals_and_undo():
    sdfg = sdfg_of(scan, *ARGS)
    before = repr(sdfg)
    assert [x.label for x in sdfg.matches(T.LoopToMap)] == ["i"]
    assert [x.label for x in sdfg.refusals(T.LoopToMap)] == ["i.2"]
    refuses(sdfg, T.LoopToMap, "flow dependence on b at distance 1", at="i.2")
    refuses(sdfg, T.LoopToMap, "no candidate at 'k'; it matches at i", at="k")
    sdfg.apply(T.LoopToMap, sdfg.matches(T.LoopToMap)[0])
    behaves(sdfg, scan, sample(9), sample(9), {"gain": 3})
    assert repr(sdfg) != before and repr(sdfg.undo()) == before and not sdfg.history
    with pytest.raises(ValueError, match="nothing has changed"):
        sdfg.undo()


def test_a_saved_history_replays(tmp_path):
    sdfg = sdfg_of(scan, *ARGS)
    assert sdfg.apply_repeatedly(T.LoopToMap, T.ExpandLibrary) == 2
    sdfg.apply(T.MapTiling((4,)), "i").simplify().save(tmp_path / "scan.sdfg")
    history = hr.SDFG.from_file(tmp_path / "scan.sdfg").history
    assert repr(sdfg_of(scan, *ARGS).replay(history)) == repr(sdfg)
    fresh = sdfg_of(scan, *ARGS)
    with pytest.raises(T.Refusal, match="step 5 of the history"):
        fresh.replay([*history, ("LoopToMap", {}, "i.2")])
    with pytest.raises(ValueError, match="no transformation"):
        fresh.replay([("LocalStorage", {}, "i")])
    assert not fresh.history
    with pytest.raises(T.Refusal, match="keeps matching"):
        sdfg.apply_repeatedly(T.StripMining(size=2))


@dataclass(frozen=True)
class OneThread(T.Transformation):
    candidates = T.Map
    below: int = 100

    def apply(self, cursor):
        if cursor.node.schedule is T.Schedule.ONE_THREAD:
            raise T.Refusal("it has one thread already")
        cursor.replace([replace(cursor.node, schedule=T.Schedule.ONE_THREAD)])


class Careless(T.Transformation):
    candidates = T.Loop

    def apply(self, cursor):
        cursor.replace(cursor.node.body)


def test_users_define_transformations():
    sdfg = sdfg_of(scan, *ARGS).apply(T.LoopToMap).apply(OneThread(5))
    assert nodes(sdfg, T.Map)[0].schedule is T.Schedule.ONE_THREAD
    assert sdfg.history[-1] == (f"{__name__}:OneThread", {"below": 5}, "i")
    refuses(sdfg, OneThread, "one thread already")
    with pytest.raises(ValueError, match="is not in scope"):
        sdfg.apply(Careless)
    behaves(sdfg, scan, *ARGS, natively=False)


class Unrecorded(Careless):
    def __init__(self, size=2):
        self.size = size


def rewriting(function):
    return type("Mine", (Careless,), {"apply": lambda _, cursor: function(cursor)})


@pytest.mark.parametrize(
    ("transformation", "message"),
    [
        (T.Map, "a transformation is needed"),
        (T.Transformation, "needs `candidates`"),
        (Unrecorded(3), "could not record the option size"),
        (rewriting(lambda x: x.node.body), "not return them"),
        (rewriting(lambda x: x.replace([x.node.body])), "in place of a node"),
        (rewriting(lambda x: x.replace([replace(x.node, stop=2)])), "stop is 2, where Expr"),
    ],
)
def test_mistakes_in_a_transformation_are_named(transformation, message):
    with pytest.raises(TypeError, match=message):
        sdfg_of(scan, *ARGS).apply(transformation)


def test_a_users_class_cannot_take_over_a_step_of_the_catalogue():
    namesake = type("LoopToMap", (Careless,), {"apply": lambda _, cursor: cursor.replace([])})
    for kind in T.LoopToMap, namesake:
        sdfg = sdfg_of(scan, *ARGS).apply(kind)
        assert repr(sdfg_of(scan, *ARGS).replay(sdfg.history)) == repr(sdfg)


def test_a_match_keeps_its_node_while_others_are_applied():
    sdfg = sdfg_of(lambda a: (a.sum(), a.max(), a.min()), sample(50))
    first, second, third = sdfg.matches(T.ExpandLibrary)
    sdfg.apply(T.ExpandLibrary, first).apply(T.ExpandLibrary, second)
    assert [x.text for x in sdfg.matches(T.ExpandLibrary)] == [third.text]
    refuses(sdfg, T.ExpandLibrary, "no longer in the graph", at=first)
    refuses(sdfg, T.DeadCodeElimination, "no candidate at 'i'", at="i")


def test_a_copy_changes_by_itself():
    sdfg = sdfg_of(scan, *ARGS).apply(T.LoopToMap)
    copied = copy.deepcopy(sdfg).apply(T.MapTiling([np.int64(2)]))
    assert copied.history[1].options["tile_sizes"] == (2,) and len(sdfg.history) == 1
    assert repr(copied.undo()) == repr(sdfg)
    with pytest.raises(TypeError, match="use `save`"):
        pickle.dumps(sdfg)


def test_calls_that_do_not_fit_are_refused():
    a, b, options = ARGS
    compiled = sdfg_of(scan, a, b, options, True).compile()
    frozen = b.copy()
    frozen.flags.writeable = False
    for args, error, message in [
        ((a, b, options, True, 1), TypeError, "left out of `to_sdfg`"),
        ((a, b), TypeError, "missing the argument options"),
        ((a, b, {"loss": 1.0}), ValueError, r"made for options with the keys \['gain'\]"),
        ((a, b, options, False), ValueError, "made for exact with True, not False"),
        ((a, a, options), ValueError, "a and b overlap"),
        ((a, frozen, options), ValueError, "b is written to, but it is read-only"),
        ((a[::2], b, options), TypeError, "a must be contiguous"),
        ((a, b[:2], options), ValueError, "assumption .* a_n0 is 5, b_n0 is 2"),
    ]:
        with pytest.raises(error, match=message):
            compiled(*args)
    assert compiled(np.zeros(1), np.zeros(1), options, WEIGHTS=np.full(3, 9.0)) == 9
