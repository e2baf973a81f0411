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
from headrace.frontend import Specialization, translate
from headrace.targets.cpu import threads
from headrace.transforms import pipelines
from tests.differential.exactness import Unsuitable, run_exactly
from tests.support import agree, interpreted

ENGINES = ("unoptimized", "optimized", "native")
_GENERAL = Specialization(small_extents=False, guards=False)


class Verdict(NamedTuple):
    outcome: str  # "agreed", "raised alike", "refused", "unsuitable" or "fault"
    cause: str = ""
    details: str = ""


class _OtherVariant(BaseException):
    """The call fails the guards of the variant that the first call compiled."""


def judge(path, engines=ENGINES):
    """The verdict on the first call, unless a later one shows a fault in the same binary."""
    module, source = runpy.run_path(str(path)), Path(path).read_text()
    program, (first, *others) = module["program"], module["CALLS"]
    specialization = _GENERAL if module["GENERAL"] else Specialization()
    native = hr.jit(program)

    def same_variant(*args):
        if (result := native._dispatch(args, {}, program)) is NotImplemented:
            raise _OtherVariant
        return result

    def compare(call, runners):
        error = run_exactly(f"{source}\nprogram(*arguments{call})", {})
        raises = error and next(x for x in type(error).__mro__ if x.__module__ == "builtins")
        for engine, runner in runners.items():
            try:
                agree(
                    program, *module["arguments"](*call), tolerance=0, raises=raises, using=runner
                )
            except Exception as failure:
                return _failed(engine, call, failure)
        return Verdict("raised alike" if error else "agreed")

    runners = {
        "unoptimized": interpreted(program),
        "optimized": interpreted(program, pipelines.OPTIMIZE),
        "native": native,
    }
    specialized = functools.partial(translate, specialization=specialization)
    work = 1 if module["THREADS"] else threads.WORK_PER_PART
    with (
        mock.patch.object(driver, "_SPECIALIZATIONS", (specialization,)),
        mock.patch("tests.support.translate", specialized),
        mock.patch.object(threads, "WORK_PER_PART", work),
    ):
        try:
            verdict = compare(first, {engine: runners[engine] for engine in engines})
        except Unsuitable:
            return Verdict("unsuitable")
    for call in others if "native" in engines and not verdict.cause else ():
        with contextlib.suppress(Unsuitable, _OtherVariant):
            if (later := compare(call, {"native": same_variant})).cause:
                return later
    return verdict


def _failed(engine, call, failure):
    summary = str(failure).strip().partition("\n")[0]
    if isinstance(failure, hr.CompileError) and "internal error" not in summary:
        return Verdict("refused", summary.partition(": ")[2], str(failure))
    details = f"in the call {call}:\n" + "".join(traceback.format_exception(failure, limit=-6))
    summary = re.sub(r"\d+", "#", summary)[:100]
    return Verdict("fault", f"{engine}: {type(failure).__name__}: {summary}", details)
