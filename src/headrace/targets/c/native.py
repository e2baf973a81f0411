"""Native tasklets as functions: in the program's own file, or in a library of their own.

Only C without variables that last is inlined. All else goes in the library, of which each program
loads one copy for all its variants (see `runtime.state`).
"""

import json
import re
from collections.abc import Iterator

from headrace.expr import Type
from headrace.ir import Graph, Native, Source, Window, stem, walk
from headrace.runtime.errors import CompileError
from headrace.runtime.probes import digest
from headrace.runtime.state import Links
from headrace.runtime.toolchain import uses_openmp

_SIGNATURE = "(void *const *hr_at)"  # The address of each connector.
_HEADERS = {
    "C": "math.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h",
    "CPP": "algorithm cmath complex cstddef cstdint cstdio cstdlib cstring limits math.h",
}
_NOT_CODE = re.compile(
    r"""#\s*include\s*<.*|//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
)
_NAME = re.compile(r"(?!hr_)[^\W\d]\w*")


def _declares_variables(node: Native) -> bool:
    """Errs towards yes: global code may hold only functions, macros and system headers."""
    depth, text = 0, _NOT_CODE.sub("", f"{node.global_code}\n{{{node.code}\n}}")
    for token in re.findall(r"\w+|[{};]", text):
        depth += (token == "{") - (token == "}")
        if token == "include" or token == ("static" if depth else ";"):
            return True
    return bool(node.init_code or node.exit_code)


class Natives:
    """The native tasklets of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = [node for node in walk(graph.body) if isinstance(node, Native)]
        stems = [stem(container.name) for container in graph.persistent]
        self._persistent = [f"{name} {stems[:k].count(name)}" for k, name in enumerate(stems)]
        self._has_globals = any(map(_declares_variables, self._nodes))
        self.are_inlined = not self._has_globals and all(x.language == "C" for x in self._nodes)
        surroundings = [
            sorted({(x.language, text) for x in self._nodes if (text := getattr(x, field))})
            for field in ("global_code", "init_code", "exit_code")
        ]
        self._names = {
            node: f"hr_native_{digest(surroundings, node.language, _body(node))[:12]}"
            for node in self._nodes
        }
        self._functions = {name: node for node, name in self._names.items()}

    def use_openmp(self) -> bool:
        return any(uses_openmp(f"{x.global_code}\n{x.init_code}\n{x.code}") for x in self._nodes)

    def callee(self, node: Native) -> str:
        if self.are_inlined:
            return self._names[node]
        link = len(self._persistent) + list(self._functions).index(self._names[node])
        return f"((bool (*)(void *const *))call->links[{link}])"

    def prototypes(self) -> str:
        inlined = self._functions if self.are_inlined else ()
        return "\n".join(f"static inline bool {name}{_SIGNATURE};" for name in inlined)

    def inlined(self) -> str:
        """It goes last in the file, where the user's macros cannot reach generated code."""
        if not (self.are_inlined and self._nodes):
            return ""
        return "\n".join(["#undef RE", "#undef IM", *self._definitions("C", "static inline")])

    def links(self) -> Links:
        languages = [] if self.are_inlined else sorted({x.language for x in self._nodes})
        return Links(
            persistent=self._persistent,
            functions=[] if self.are_inlined else list(self._functions),
            sources={language: "\n".join(self._library(language)) for language in languages},
            has_globals=self._has_globals,
        )

    def _library(self, language: str) -> Iterator[str]:
        export = 'extern "C" ' * (language == "CPP") + '__attribute__((visibility("default")))'
        yield from self._definitions(language, export)
        for stage, direction in (("init", 1), ("exit", -1)):
            parts = self._parts(language, f"{stage}_code")[::direction]
            body = "\n".join(_enclosed(part, language) for part in parts)
            yield f"{export} bool hr_{stage}_{language}(void) {{\n{body}\nreturn true;\n}}\n"

    def _definitions(self, language: str, linkage: str) -> Iterator[str]:
        yield from (f"#include <{header}>" for header in _HEADERS[language].split())
        yield from self._parts(language, "global_code")
        for name, node in self._functions.items():
            if node.language == language:
                yield f"{linkage} bool {name}{_SIGNATURE} {{\n{_body(node)}\nreturn true;\n}}\n"

    def _parts(self, language: str, field: str) -> list[str]:
        """Each text once, marked so that the compiler's messages say whose it is."""
        places: dict[str, Source] = {}
        for node in self._nodes:
            if node.language == language and getattr(node, field):
                places.setdefault(getattr(node, field), node.source)
        what = field.replace("_", " ")
        return [f"{_line(Source(f'{at}, {what}', 1))}\n{text}" for text, at in places.items()]


def _body(node: Native) -> str:
    before, after = [], []
    for k, (name, x) in enumerate(zip(node.connectors, node.inputs + node.outputs, strict=True)):
        if not _NAME.fullmatch(name):
            raise CompileError(f"{node.source}: {name!r} cannot name a connector of native code")
        is_input = k < len(node.inputs)
        type = "const " * is_input + _spelling(x.type, node.language)
        if isinstance(x, Window) and x.shape:
            before.append(f"{type} *{name} = ({type} *)hr_at[{k}];")
            continue
        before.append(f"{type} {name} = *({type} *)hr_at[{k}];")
        if not is_input:  # One that the code leaves alone may be another thread's to write.
            before.append(f"const {type} hr_old_{k} = {name};")
            is_changed = f"__builtin_memcmp(&hr_old_{k}, &{name}, sizeof {name})"
            after.append(f"if ({is_changed}) *({type} *)hr_at[{k}] = {name};")
    place = _line(node.source)
    code = _enclosed(f"{place}\n{node.code}", node.language)
    return "\n".join([place, " ".join(before), code, *after])


def _enclosed(code: str, language: str) -> str:
    """A block that `return;` leaves, and that lets no exception into generated code."""
    if language == "CPP":
        return f"try {{ [&]() -> void {{\n{code}\n}}(); }} catch (...) {{ return false; }}"
    block = f"{{ __label__ hr_end; {{\n{code}\n}} hr_end:; }}"
    return f"#define return goto hr_end\n{block}\n#undef return"


def _line(source: Source) -> str:
    return f"#line {max(source.line, 1)} {json.dumps(source.file or 'tasklet', ensure_ascii=False)}"


def _spelling(type: Type, language: str) -> str:
    return (
        f"std::complex<{type.real.c}>" if (type.kind, language) == ("c", "CPP") else type.public_c
    )
