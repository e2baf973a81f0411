"""Makes and seeds generators. Python does that, so they are its very own objects."""

from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState, SeedSequence

from headrace.expr import UINT64, index
from headrace.frontend import registry
from headrace.frontend.emitter import Emitter
from headrace.frontend.exports import call_python
from headrace.frontend.values import Handle, Hosted, Value, kind_of
from headrace.runtime import generators
from headrace.runtime.generators import BIT_GENERATORS, Loans
from headrace.runtime.templates import call_with_keywords


def _made(e: Emitter, kind: type, call: Hosted) -> Handle:
    loans, words = e.objects.inputs.loans(), e.allocate((index(generators.HANDLE_WORDS),), UINT64)
    call_python(e, Loans.keep, loans, words, call, writes=[words])
    return Handle(kind, replace(words, is_writable=False))


def _register_class(kind: type) -> None:
    @registry.primitive(kind)
    def make(e: Emitter, *args: Value, **keywords: Value) -> Handle:
        return _made(e, kind, Hosted(call_with_keywords, (kind, args, tuple(keywords.items()))))


for _kind in generators.KINDS:
    _register_class(_kind)


@registry.primitive(np.random.default_rng)
def default_rng(e: Emitter, seed: Value = None) -> Value:
    if kind_of(seed) is Generator:
        return seed
    return _made(e, Generator, Hosted(np.random.default_rng, (seed,)))


@registry.method((Generator, SeedSequence, *BIT_GENERATORS), "spawn")
def spawn(parent: Any, n_children: Any) -> Any:
    return [_child_of(parent) for _ in range(n_children)]


@registry.intrinsic
def _child_of(e: Emitter, parent: Handle) -> Handle:
    return _made(e, parent.kind, Hosted(generators.child_of, (parent,)))


@registry.primitive(Loans.pin)
def pin(e: Emitter, made: Handle) -> None:
    call_python(e, Loans.pin, e.objects.inputs.loans(), made.words)


@registry.method(RandomState, "seed")
@registry.intrinsic
def seed_of_numpy(e: Emitter, rng: Handle, seed: Value = None) -> None:
    call_python(e, generators.seed, rng, seed)


@registry.primitive(np.random.seed)
def seed_of_module(e: Emitter, seed: Value = None) -> None:
    e.objects.inputs.loans()  # Refuses it where nothing could be drawn.
    call_python(e, generators.seed, None, seed)


@registry.method(Random, "seed")
@registry.intrinsic
def seed_of_python(e: Emitter, rng: Handle, a: Value = None, version: Value = 2) -> None:
    call_python(e, generators.seed, rng, a, version)
