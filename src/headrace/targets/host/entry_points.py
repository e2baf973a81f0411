"""The two functions that a binary exports: `hr_accepts` tests its guards, and `hr_run` runs it."""

from headrace.expr import Symbol, equal, negate
from headrace.ir import Graph, nodes
from headrace.ir.inference import Inference, infer, measures
from headrace.targets.c.printer import FunctionPrinter, stored_type
from headrace.targets.host.printer import HostFunction, HostUnit


def entry_points(unit: HostUnit) -> list[str]:
    """Prints the graph into `unit`, and gives the definitions of both."""
    graph = unit.graph
    body = unit.function(is_entry=True)
    body.block(graph.body)
    run = _entry_point(unit)
    run.call_body(graph, body)
    accepts = _entry_point(unit)
    inference = infer(graph.parameters, graph.symbols)
    divisors = (negate(equal(x, 0)) for x in inference.divisors.values())
    guards = [*divisors, *inference.conditions.values(), *graph.guards]
    if any(guard.may_overflow for guard in guards):
        accepts.line("hr_call *call = &(hr_call){0};")
    for guard in guards:
        accepts.line(f"if (!({accepts.expression(guard)})) return false;")
    accepts.line("return true;")
    entries = [_with_arguments(function, graph, inference) for function in (accepts, run)]
    return [
        f"bool hr_accepts(const hr_value *arguments) {entries[0]}",
        f"void hr_run(hr_call *call, const hr_value *arguments) {entries[1]}",
    ]


def _entry_point(unit: HostUnit) -> HostFunction:
    function = unit.function()
    for x in measures(unit.graph.parameters):
        function.names.alias(x.symbol.name, f"arguments[{x.position}].{x.field}[{x.axis}]")
    return function


def _with_arguments(function: FunctionPrinter, graph: Graph, inference: Inference) -> str:
    """The function's body, after declarations of the arguments and symbols that it uses."""
    body, function.lines, names = function.lines, [], function.names
    used = [symbol for symbol in graph.symbols if symbol in function.free_symbols]
    for symbol in used:
        function._let(nodes.Let(symbol, inference.values[symbol]))
    body, function.lines = function.lines + body, []
    for k, value in enumerate(graph.parameters):
        argument = f"arguments[{k}]"
        if isinstance(value, Symbol):
            if value in function.free_symbols:
                c = value.type.c
                function.line(f"const {c} {names[value.name]} = *(const {c} *){argument}.scalar;")
            continue
        if value.name in function.free_containers:
            function.line(f"{stored_type(value.type)} *{names[value.name]} = {argument}.data;")
        if value.name in function.free_owners:
            function.line(f"hr_buffer *{function.owner(value.name)} = {argument}.owner;")
    function.lines += body
    return function.body_text()
