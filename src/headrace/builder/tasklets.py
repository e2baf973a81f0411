"""A tasklet as the dialect's `with` statement: its connectors, and then its code."""

import ast
import re
from collections.abc import Collection, Mapping

from headrace.builder import trees
from headrace.builder.memlets import Moved, Parsed, parse_memlet
from headrace.builder.names import Kind, Names, free_names
from headrace.builder.parsing import Text


def connect(names: Names, memlets: Mapping[str, Moved], is_write: bool) -> dict[str, Parsed]:
    if not isinstance(memlets, Mapping):
        raise TypeError(
            f"{names.where}: a dict of connectors and memlets is needed, not {memlets!r}"
        )
    found = {}
    for name, given in memlets.items():
        names.require_new(name)
        role = f"{'output' if is_write else 'input'} {name}"
        found[name] = memlet = parse_memlet(names, given, role, is_write)
        if memlet.kind is Kind.STREAM and not is_write:
            raise memlet.text.error(f"{memlet.container} is a stream; copy it to an array first")
    return found


def connections(memlets: Mapping[str, Parsed], arrow: type[ast.operator]) -> list[ast.stmt]:
    return [
        ast.Expr(
            trees.binary(name, arrow, memlet.connection), lineno=memlet.line, end_lineno=memlet.line
        )
        for name, memlet in memlets.items()
    ]


def native_code(names: Names, code: str) -> ast.stmt:
    text = names.text(code, "code")
    names.mentioned.extend((word, text) for word in re.findall(r"(?<![\w.])\w+", text.text))
    return ast.Expr(ast.Constant(text.text))


def python_code(
    names: Names, code: str, inputs: Mapping[str, Parsed], outputs: Mapping[str, Parsed]
) -> list[ast.stmt]:
    text = names.text(code, "code")
    module = ast.Module(text.statements(), [])
    stores = [x for x in ast.walk(module) if isinstance(getattr(x, "ctx", None), ast.Store)]
    bound = {x.id for x in stores if isinstance(x, ast.Name)}
    indexed = {_root(x) for x in stores if isinstance(x, ast.Subscript)}
    if written := (bound | indexed) & inputs.keys():
        raise text.error(f"{min(written)} is an input, and cannot be written")
    if others := indexed - outputs.keys():
        raise text.error(f"{min(others)} is no output, so its elements cannot be written")
    for name in sorted(bound):
        names.require_new(name)
    check_reads(names, text, module, {*inputs, *outputs, *bound})
    for name, memlet in outputs.items():
        if name not in bound | indexed and not memlet.is_dynamic:
            raise text.error(f"the output {name} is never written")
    return module.body


def check_reads(names: Names, text: Text, code: ast.AST, own: Collection[str]) -> None:
    """Apart from its `own` names, code may read only symbols and the indices of maps."""
    used = free_names(text, code, own)
    for name in sorted(used & names.visible.keys()):
        if names.visible[name].kind is not Kind.INDEX:
            raise text.error(f"the container {name} can be reached only through a connector")
    names.want(text, used - names.visible.keys())


def may_update_views(code: list[ast.stmt]) -> bool:
    """After `row = connector`, `row += 1` changes the container."""
    nodes = (node for statement in code for node in ast.walk(statement))
    return any(isinstance(x, ast.AugAssign) and isinstance(x.target, ast.Name) for x in nodes)


def _root(node: ast.expr) -> str:
    return _root(node.value) if isinstance(node, ast.Subscript) else ast.unparse(node)
