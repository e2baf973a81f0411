"""Runs one program file by NumPy and by each stage of the compiler."""

import contextlib
import functools
import re
import runpy
import traceback
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import headrace as hr
from headrace.api import driver
from headrace.frontend import Specialization
from headrace.ir import validate
from headrace.ir.interpreter import InterpreterError, interpret
from headrace.runtime.probes import Test, replay
from headrace.transforms import pipelines
from headrace.transforms.base import Settings
from headrace.transforms.expand_library import ExpandLibrary
from tests.differential.exactness import Unsuitable, run_exactly
from tests.machines import shrunk
from tests.support import agree

ENGINES = ("unoptimized", "optimized", "native")
_PASSED = (Test.SCALAR, Test.ARRAY)
_GENERAL = Specialization(small_extents=False, guards=False)


class Verdict(NamedTuple):
    outcome: str  # "agreed", "raised alike", "refused", "unsuitable" or "fault"
    cause: str = ""
    details: str = ""


class _OtherVariant(BaseException):
    """The call fails the guards of the variant that the first call compiled."""


class _Variant:
    """The stages of one compilation, each made once, as functions of any call that they suit."""

    def __init__(self, program, args):
        self.program, self.args, self.jitted = program, args, hr.jit(program)

    @functools.cached_property
    def job(self):
        return self.jitted._job(self.args, {})

    @functools.cached_property
    def optimized_graph(self):
        return pipelines.run(pipelines.OPTIMIZE, self.job.translation.graph, self.job.settings)

    @functools.cached_property
    def binary(self):
        job, graph = self.job, self.optimized_graph
        with (
            mock.patch.object(self.jitted, "_job", return_value=job),
            mock.patch.object(pipelines, "OPTIMIZE", [lambda *_: graph]),
        ):
            self.jitted._compile(self.args, {})
        self.jitted._call_slowly = mock.Mock(side_effect=_OtherVariant)
        return self.jitted

    def interpret(self, graph, args):
        graph = pipelines.run([ExpandLibrary()], graph, Settings())
        validate(graph)
        probes = self.job.translation.probes
        if (found := replay(probes, (args, {}, self.program))) is None:
            raise _OtherVariant
        arguments = [x for x, probe in zip(found, probes, strict=True) if probe.test in _PASSED]
        try:
            return interpret(graph, arguments, found)
        except InterpreterError as error:
            raise _OtherVariant if "fail the guard" in str(error) else error from None

    def unoptimized(self, *args):
        return self.interpret(self.job.translation.graph, args)

    def optimized(self, *args):
        return self.interpret(self.optimized_graph, args)

    def native(self, *args):
        return self.binary(*args)


def judge(path, engines=ENGINES):
    """The verdict on the first call, unless a later one shows a fault in the same variant."""
    module, source = runpy.run_path(str(path)), Path(path).read_text()
    program, arguments, (first, *others) = (module[x] for x in ("program", "arguments", "CALLS"))
    variant = _Variant(program, arguments(*first))

    def compare(call, engines):
        error = run_exactly(f"{source}\nprogram(*arguments{call})", {})
        raises = error and next(x for x in type(error).__mro__ if x.__module__ == "builtins")
        for engine in engines:
            try:
                using = getattr(variant, engine)
                agree(program, *arguments(*call), tolerance=0, raises=raises, using=using)
            except Exception as failure:
                return _failed(engine, call, failure)
        return Verdict("raised alike" if error else "agreed")

    specialization = _GENERAL if module["GENERAL"] else Specialization()
    with (
        mock.patch.object(driver, "_SPECIALIZATIONS", (specialization,)),
        shrunk() if module["SHRUNK"] else contextlib.nullcontext(),
    ):
        try:
            verdict = compare(first, engines)
        except Unsuitable:
            return Verdict("unsuitable")
        except _OtherVariant:
            return Verdict("fault", "unoptimized: a call fails its own guards")
    for call in () if verdict.cause else others:
        with contextlib.suppress(Unsuitable, _OtherVariant):
            if (later := compare(call, engines[-1:])).cause:
                return later
    return verdict


def _failed(engine, call, failure):
    summary = str(failure).strip().partition("\n")[0]
    if isinstance(failure, hr.CompileError) and "internal error" not in summary:
        return Verdict("refused", summary.partition(": ")[2], str(failure))
    details = f"in the call {call}:\n" + "".join(traceback.format_exception(failure, limit=-6))
    summary = re.sub(r"\d+", "#", summary)[:100]
    return Verdict("fault", f"{engine}: {type(failure).__name__}: {summary}", details)
