"""Runs an SDFG in the reference interpreter, and checks rewrites of it."""

import pytest

import headrace as hr
from headrace.api.signature import Call
from headrace.ir import walk
from headrace.ir.interpreter import interpret
from headrace.transforms import pipelines
from headrace.transforms.cleanup.expand_library import ExpandLibrary
from headrace.transforms.core.base import Refusal, Settings
from tests.support import agree


def interpreted(sdfg):
    """`sdfg` as a function that the interpreter runs: bounds are checked, and maps go backwards."""

    def run(*args):
        graph = pipelines.run([ExpandLibrary()], sdfg._graph, Settings())
        call = Call(graph, args, {}, sdfg._held.defaults)
        arguments = [call.read(graph.interface.place_of(x.name)) for x in graph.parameters]
        return interpret(graph, arguments, sdfg._held.objects)

    return run


def sdfg_of(function, *args):
    return (function if hasattr(function, "to_sdfg") else hr.jit(function)).to_sdfg(*args)


def nodes(sdfg, kind):
    return [node for node in walk(sdfg._graph.body) if isinstance(node, kind)]


def behaves(sdfg, reference, *args, natively=True):
    """Asserts that `sdfg` does what the Python function `reference` does."""
    agree(reference, *args, using=interpreted(sdfg))
    if natively:
        agree(reference, *args, using=sdfg)


def refuses(sdfg, transformation, reason, at=None):
    before = repr(sdfg)
    with pytest.raises(Refusal, match=reason):
        sdfg.apply(transformation, at)
    assert repr(sdfg) == before
