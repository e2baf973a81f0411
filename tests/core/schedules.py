"""Runs the CPU's schedule of a function in the interpreter, and tells which passes made it."""

import headrace as hr
from headrace.expr import index
from headrace.ir import Graph, replace_symbols
from headrace.targets import cpu
from headrace.transforms import pipelines
from headrace.transforms.primitives import threads
from tests.support import interpreted


def lowered(function, count):
    def with_threads(graph, _):
        body = replace_symbols(graph.body, {threads.THREAD_COUNT: index(count)})
        return Graph(graph.name, graph.parameters, graph.guards, body, graph.symbols)

    return interpreted(function, [*pipelines.OPTIMIZE, *cpu.LOWER, with_threads], is_lowered=True)


def applied(function, *args):
    job = hr.jit(function)._job(args, {})
    pipelines.run([*pipelines.OPTIMIZE, *cpu.LOWER], job.translation.graph, job.settings)
    return {note.transformation for note in job.settings.notes if note.refusal is None}
