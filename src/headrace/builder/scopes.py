"""States and maps: the scopes that hold nodes."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.builder import tasklets, trees
from headrace.builder.machine import Code
from headrace.builder.memlets import Moved, Parsed, parse_memlet, parse_range
from headrace.builder.names import Declared, Kind, Names
from headrace.dialect import data, dtypes
from headrace.dialect.callees import GraphHandle, Implemented
from headrace.dialect.stencils import stencil


class Scope:
    """A state, or the body of a map. Its nodes take effect in the order in which they are added."""

    def __init__(self, names: Names, body: list[ast.stmt], state: Code) -> None:
        self._names, self._body, self._state = names, body, state

    def __repr__(self) -> str:
        return f"<{self._names.where}>"

    def add_transient(self, name: str, shape: Sequence[Any], dtype: Any) -> None:
        """An array that lasts for one run of this scope: each iteration of a map has its own."""
        self._body += transient(self._names, name, shape, dtype)

    def add_map(self, ranges: Mapping[str, str]) -> "Scope":
        """Gives the body of a map over `ranges`, such as `{"i": "0:N", "j": "i:N:2"}`."""
        if not isinstance(ranges, Mapping) or not ranges:
            raise TypeError(f"{self._names.where}: a map needs ranges, such as {{'i': '0:N'}}")
        names = self._names.inside(f"map {' '.join(map(str, ranges))}")
        nest = body = list[ast.stmt]()
        for index, given in ranges.items():
            span = parse_range(names, given, f"range of {index}")
            names.declare(index, Declared(Kind.INDEX, np.dtype(np.int64)))
            values, inner = trees.item(trees.construct("map"), span), list[ast.stmt]()
            body += names.placed([ast.For(trees.target(index), values, inner, [])])
            body = inner
        self._body += nest
        return Scope(names, body, self._state)

    def add_tasklet(
        self,
        name: str,
        inputs: Mapping[str, Moved],
        code: str,
        outputs: Mapping[str, Moved],
        *,
        language: Any = "Python",
        **native: Any,
    ) -> None:
        """Code that touches only its connectors. `native` are the options of `hr.tasklet`."""
        names = self._names.inside(f"tasklet {name}")
        reads = tasklets.connect(names, inputs, False)
        writes = tasklets.connect(names, outputs, True)
        if both := reads.keys() & writes.keys():
            raise names.error(f"{min(both)} is both an input and an output; give them two names")
        body = tasklets.connections(reads, ast.LShift) + tasklets.connections(writes, ast.RShift)
        opening = trees.construct("tasklet")
        language = getattr(language, "name", language)
        if language not in dtypes.Language.__members__:
            raise names.error(f"the language must be Python, C or CPP, not {language!r}")
        if language != "Python":
            body.append(tasklets.native_code(names, code))
            options = {key: trees.literal(x) for key, x in native.items()}
            opening = trees.call(opening, names.shared.hold(dtypes.Language[language]), **options)
        elif native:
            raise TypeError(f"{names.where}: a Python tasklet has no option {min(native)}")
        else:
            statements = tasklets.python_code(names, code, reads, writes)
            if tasklets.may_update_views(statements):
                self._state.writes |= {memlet.container for memlet in reads.values()}
            body += statements
        self._add(names, ast.With([ast.withitem(opening)], body), *writes.values())

    def add_mapped_tasklet(
        self,
        name: str,
        ranges: Mapping[str, str],
        inputs: Mapping[str, Moved],
        code: str,
        outputs: Mapping[str, Moved],
        **options: Any,
    ) -> None:
        """A map that holds one tasklet."""
        draft = Scope(self._names, [], self._state)  # A faulty tasklet leaves no map behind.
        draft.add_map(ranges).add_tasklet(name, inputs, code, outputs, **options)
        self._body += draft._body

    def add_copy(self, source: Moved, target: Moved) -> None:
        """Copies a subset to another, or drains a stream."""
        names = self._names.inside("copy")
        read = parse_memlet(names, source, "source")
        write = parse_memlet(names, target, "target", True)
        if read.kind is Kind.STREAM:
            drain = trees.binary(read.connection, ast.RShift, write.connection)
            self._add(names, ast.Expr(drain), write)
        else:
            self._store(names, read.operand, write)

    def add_reduce(
        self,
        wcr: str,
        source: Moved,
        target: Moved,
        axes: int | Sequence[int] | None = None,
        identity: complex | None = None,
    ) -> None:
        """Reduces `axes`, by default all. With no `identity`, the target's values take part."""
        names = self._names.inside("reduce")
        write = parse_memlet(names, target, "target", True)
        function, read = names.function(wcr, "wcr"), parse_memlet(names, source, "source").operand
        options = {"axis": trees.literal(axes), "identity": trees.literal(identity)}
        call = trees.call(trees.construct("reduce"), function, read, write.operand, **options)
        self._add(names, ast.Expr(call), write)

    def add_matmul(self, left: Moved, right: Moved, target: Moved) -> None:
        """`target = left @ right`."""
        names = self._names.inside("matmul")
        x, y = (parse_memlet(names, factor, "factor").operand for factor in (left, right))
        product = trees.binary(x, ast.MatMult, y)
        self._store(names, product, parse_memlet(names, target, "target", True))

    def add_stencil(
        self, inputs: Mapping[str, Moved], formula: str, target: Moved, boundary: Any = 0
    ) -> None:
        """Computes `formula`, such as `"u[-1] + u[1]"`, at each point, as `hr.stencil` does."""
        names = self._names.inside("stencil")
        reads = tasklets.connect(names, inputs, False)
        write = parse_memlet(names, target, "target", True)
        text = names.text(formula, "formula")
        function = ast.Lambda(trees.parameters(reads), text.expression())
        tasklets.check_reads(names, text, function.body, reads)
        arrays = [memlet.operand for memlet in reads.values()]
        options = {"out": write.operand, "boundary": trees.literal(boundary)}
        call = trees.call(names.shared.hold(stencil), function, *arrays, **options)
        self._add(names, ast.Expr(call), write)

    def add_library_node(
        self, function: Any, arguments: Mapping[str, Moved], result: Moved | None = None
    ) -> None:
        """Calls an `hr.library_node` function, and stores what it returns in `result`."""
        self._call("library node", function, arguments, {}, result)

    def add_nested_sdfg(
        self,
        sdfg: Any,
        arguments: Mapping[str, Moved],
        symbol_mapping: Mapping[str, str | int] | None = None,
        result: Moved | None = None,
    ) -> None:
        """Runs another graph. Symbols that the shapes of `arguments` determine need no entry."""
        self._call("nested SDFG", sdfg, arguments, symbol_mapping or {}, result)

    def _call(
        self,
        kind: str,
        callee: Any,
        arguments: Mapping[str, Moved],
        symbols: Mapping[str, str | int],
        result: Moved | None,
    ) -> None:
        if not isinstance(callee, GraphHandle | Implemented):
            raise TypeError(f"{self._names.where}: {callee!r} is no {kind}")
        title = callee.name if isinstance(callee, GraphHandle) else callee.__name__
        names = self._names.inside(f"{kind} {title}")
        if both := arguments.keys() & symbols.keys():
            raise names.error(f"{min(both)} is both an argument and a symbol")
        memlets = {key: parse_memlet(names, x, f"argument {key}") for key, x in arguments.items()}
        values = {key: x.operand for key, x in memlets.items()}
        values |= {key: names.value(x, f"symbol {key}") for key, x in symbols.items()}
        call = trees.call(names.shared.hold(callee), **values)
        if result is None:
            self._add(names, ast.Expr(call))
        else:
            self._store(names, call, parse_memlet(names, result, "result", True))
        self._state.writes |= {x.container for x in memlets.values() if x.kind is Kind.ARRAY}

    def _store(self, names: Names, value: ast.expr, target: Parsed) -> None:
        whole = ast.Subscript(target.operand, ast.Constant(...), ast.Store())
        self._add(names, ast.Assign([whole], value), target)

    def _add(self, names: Names, statement: ast.stmt, *written: Parsed) -> None:
        self._body += names.placed([statement])
        self._state.writes |= {memlet.container for memlet in written}


def transient(names: Names, name: str, shape: Sequence[Any], dtype: Any) -> list[ast.stmt]:
    names = replace(names, wanted=[], inner=[])
    extents = [names.value(x, f"shape of {name}") for x in listed(shape)]
    element = data.Scalar(dtype)
    names.declare(name, Declared(Kind.ARRAY, element.dtype, len(extents)))
    held = names.shared.hold(element)
    call = trees.call(trees.construct("define_local"), trees.tuple_of(extents), held)
    return names.placed(trees.assign({name: call}))


def listed(sizes: Any) -> Sequence[Any]:
    return sizes if isinstance(sizes, list | tuple) else [sizes]
