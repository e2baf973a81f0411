"""The cache serves a graph only with what was made from that very graph and its settings."""

import os
import traceback
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

import headrace as hr
from headrace.api import records
from headrace.expr import FLOAT32, FLOAT64, INDEX, INT64, Const
from headrace.ir import Machine, Map, Ranks, Tasklet
from headrace.ir.digest import graph_digest
from headrace.runtime import cache, host
from headrace.transforms import MapTiling, MapToForLoop, Transformation
from headrace.transforms.core.base import Settings
from tests.files import VERSION_1
from tests.machines import thresholds_with
from tests.passes import counting

A = np.arange(1.0, 7)


def scaled(a):
    return a * 0.1 - 0.3


def passes_to_run(sdfg):
    with counting() as counts:
        result = sdfg.optimize()(A)
    np.testing.assert_allclose(result, scaled(A), atol=1e-15)
    return counts["passes"]


def test_each_change_of_the_surroundings_compiles_again(empty_cache, compiler, monkeypatch):
    def check(**options):
        cold, warm = (passes_to_run(hr.jit(scaled, **options).to_sdfg(A)) for _ in range(2))
        assert cold and not warm

    check()
    check(strict=True)
    check(libraries={"MatMul": "portable"})
    with thresholds_with(work_per_part=1):
        check()
    monkeypatch.setattr(os, "cpu_count", lambda: 61)
    check()
    monkeypatch.setattr(host, "cache_bytes", lambda _: 1 << 14)
    check()
    monkeypatch.setattr(host, "processor", lambda: "another")
    check()
    monkeypatch.setattr(cache, "_installation", lambda: "another")
    check()
    monkeypatch.setenv("CC", compiler())
    check()


def test_each_field_of_the_settings_is_in_the_key():
    graph, usual = hr.jit(scaled).to_sdfg(A)._graph, Settings()
    changes = [{x.name: "changed"} for x in fields(Settings)]
    changes = [x for x in changes if x.keys().isdisjoint(("notes", "ranks", "machine"))]
    changes += ({"machine": Machine(**{x.name: "changed"})} for x in fields(Machine))
    changes += ({"ranks": x} for x in (Ranks(2), Ranks(3), Ranks(2, divides=False)))
    keys = {records.graph_key(graph, replace(usual, **x)) for x in ({}, *changes)}
    assert None not in keys and len(keys) == len(changes) + 1


def test_numbers_that_print_alike_have_keys_apart():
    third = np.longdouble(1) / 3
    numbers = [Const(1, x) for x in (INDEX, INT64, FLOAT32, FLOAT64)]
    numbers += 1, 1.0, True, "1", (1,), [1], 0.0, -0.0, np.float64(0.0), np.float64(-0.0)
    numbers += third, np.nextafter(third, 1), np.float64(1 / 3), np.nextafter(1 / 3, 1)
    numbers += np.complex64(1), np.complex64(1j)
    with np.printoptions(legacy="1.13"):
        keys = set(map(records.key_of, numbers))
    assert None not in keys and len(keys) == len(numbers)


def test_fused_products_do_not_serve_a_graph_that_forbids_them():
    exact = hr.jit(scaled).to_sdfg(A)
    fused = hr.SDFG(replace(exact._graph, is_relaxed=True), exact._settings)
    np.testing.assert_allclose(fused(A), scaled(A), atol=1e-15)
    assert exact(A).tolist() == scaled(A).tolist()


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.sdfg")), ids=lambda x: x.stem)
def test_every_kind_of_node_comes_back_from_a_record(path):
    sdfg = hr.SDFG.from_file(path)
    key = records.key_of("a test", sdfg._graph)
    records.remembered(key, lambda: sdfg._graph)
    back = records.remembered(key, pytest.fail)
    assert back is not sdfg._graph and graph_digest(back) == graph_digest(sdfg._graph)
    assert str(hr.SDFG(back, sdfg._settings)) == str(sdfg)


def test_options_and_places_of_a_transformation_count():
    def twice(a):
        return a + 1, a[1:] * 2

    def tiled(size, place):
        sdfg = hr.jit(twice).to_sdfg(A)
        return str(sdfg.apply(MapTiling((size,)), sdfg.matches(MapTiling((size,)))[place]))

    cases = (2, 0), (3, 0), (2, 1)
    cold, warm = ([tiled(*x) for x in cases] for _ in range(2))
    assert cold == warm and len(set(cold)) == len(cases)


def test_a_remembered_change_keeps_the_nodes_that_it_leaves_alone():
    """A match finds its node again by identity."""
    for _ in range(2):
        sdfg = hr.jit(lambda a: (a + 1, a[1:] * 2)).to_sdfg(A)
        second = [x for x in sdfg._graph.body if isinstance(x, Map)][1]
        assert second in sdfg.apply(MapToForLoop)._graph.body


def test_a_users_transformation_runs_each_time():
    for value in (1.0, 2.0):

        class Fill(Transformation):
            candidates, constant = Tasklet, Const(value, FLOAT64)

            def apply(self, cursor):
                cursor.replace([replace(cursor.node, value=self.constant)])

        Fill.__qualname__ = "Fill"
        assert hr.jit(scaled).to_sdfg(A).apply(Fill)(A).tolist() == [value] * len(A)


@dataclass(frozen=True, eq=False)
class UsersMap(Map):
    pass


def test_a_graph_with_a_users_node_has_no_key():
    graph = hr.jit(scaled).to_sdfg(A)._graph
    body = tuple(
        UsersMap(x.symbol, x.start, x.stop, x.body) if isinstance(x, Map) else x for x in graph.body
    )
    one, other = (replace(graph, body=body) for _ in range(2))
    assert records.graph_key(one, Settings()) is None
    assert graph_digest(one) == graph_digest(one) != graph_digest(other)


def test_a_graph_that_has_moved_shares_its_binary_and_tells_its_own_lines(module, empty_cache):
    for blank in (0, 3):
        program = module("#\n" * blank + "def f(a, k):\n    return a[k[0]]\n")
        with counting() as counts, pytest.raises(IndexError) as caught:
            hr.jit(program.f).to_sdfg(A, np.array([1]))(A, np.array([9]))
        frame = traceback.extract_tb(caught.value.__traceback__)[-1]
        assert (frame.filename, frame.lineno) == (program.__file__, 4 + blank)
    assert not counts["builds"]


@pytest.mark.parametrize("pattern", ["records/*", "*.so"])
def test_damaged_records_and_evicted_binaries_are_made_again(pattern, empty_cache):
    passes_to_run(hr.jit(scaled).to_sdfg(A))
    for path in list(empty_cache.glob(pattern)):
        data = path.read_bytes()
        path.unlink()  # This process may have it mapped.
        path.write_bytes(b"?" + data[1:])
    assert passes_to_run(hr.jit(scaled).to_sdfg(A))
    assert not passes_to_run(hr.jit(scaled).to_sdfg(A))


def test_the_least_recently_used_records_go(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "MAX_RECORD_BYTES", 25_000)
    keys = [letter * 22 + "00" for letter in "abcdef"]
    for age, key in enumerate(keys):
        cache.write_record(key, bytes(10_000))
        os.utime(empty_cache / "records" / key, (age, age))
        cache.read_record(keys[0])
    assert [key[0] for key in keys if cache.read_record(key)] == ["a", "e", "f"]
