"""Memlets, and the parser of their subsets."""

import ast
from dataclasses import KW_ONLY, dataclass

from headrace.builder import trees
from headrace.builder.names import Kind, Names
from headrace.builder.parsing import Text


@dataclass(frozen=True)
class Memlet:
    """What moves: a container, or a part of it such as `"A[i, 0:N:2]"`.

    `wcr`, the text of a lambda, combines a write with the old value. If `dynamic`, the move may
    happen any number of times, or not at all.
    """

    __module__ = "headrace"

    subset: str
    _: KW_ONLY
    wcr: str | None = None
    dynamic: bool = False


Moved = Memlet | str


@dataclass(frozen=True)
class Parsed:
    text: Text
    container: str
    kind: Kind
    subset: ast.expr | None
    wcr: ast.Lambda | None
    is_dynamic: bool
    line: int

    @property
    def connection(self) -> ast.expr:
        """As it stands beside a tasklet's `<<` or `>>`."""
        named = trees.tree(self.container)
        if self.wcr or self.is_dynamic:
            named = trees.call(named, -1 if self.is_dynamic else 1, *filter(None, [self.wcr]))
        return trees.item(named, self.subset) if self.subset else named

    @property
    def operand(self) -> ast.expr:
        """As a node other than a tasklet takes it: a view, also of one element."""
        if self.wcr or self.is_dynamic:
            raise self.text.error("only a tasklet's memlets can have a wcr or be dynamic")
        if self.kind is Kind.STREAM:
            raise self.text.error(f"{self.container} is a stream; copy it to an array first")
        if not isinstance(self.subset, ast.Tuple):
            return trees.tree(self.container)
        return trees.item(self.container, trees.tuple_of([*self.subset.elts, ast.Constant(...)]))


def parse_memlet(names: Names, given: Moved, role: str, is_write: bool = False) -> Parsed:
    memlet = given if isinstance(given, Memlet) else Memlet(given)
    text = names.text(memlet.subset, role)
    match tree := text.expression():
        case ast.Name(container):
            subset = None
        case ast.Subscript(ast.Name(container), subset):
            pass
        case _:
            raise text.error("a container is needed, or a subset such as 'A[i, 0:N]'")
    declared = names.visible.get(container)
    if declared is None or declared.kind is Kind.INDEX:
        raise text.error(f"{container} is no declared container")
    if is_write and declared.kind is Kind.SCALAR:
        raise text.error(f"{container} is passed by value, and cannot be written; use an array")
    if memlet.wcr is not None and (not is_write or declared.kind is Kind.STREAM):
        raise text.error("only a write to an array can have a wcr")
    if subset is not None:
        parts = [_part(names, text, x) for x in names.indices(text, container, subset)]
        subset = trees.tuple_of(parts) if parts else None
    wcr = None if memlet.wcr is None else names.function(memlet.wcr, f"wcr of {role}")
    return Parsed(text, container, declared.kind, subset, wcr, bool(memlet.dynamic), tree.lineno)


def parse_range(names: Names, given: object, role: str) -> ast.expr:
    text = names.text(given, role)
    return _part(names, text, text.span())


def _part(names: Names, text: Text, part: ast.expr) -> ast.expr:
    def integer(x: ast.expr) -> ast.expr:
        if isinstance(x, ast.Constant) and type(x.value) is not int:
            raise text.error(f"{x.value!r} is no integer")
        return names.resolved(text, x)

    if not isinstance(part, ast.Slice):
        return integer(part)
    if isinstance(part.step, ast.Constant) and not part.step.value:
        raise text.error("a step cannot be zero")
    return ast.Slice(*(x and integer(x) for x in (part.lower, part.upper, part.step)))
