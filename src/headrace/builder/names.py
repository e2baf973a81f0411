"""What the names in a user's text refer to, and whether they are used as they were declared."""

import ast
import builtins
import math
from collections import ChainMap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from headrace.builder import trees
from headrace.builder.machine import ENTRY
from headrace.builder.parsing import Listing, Text, is_name
from headrace.dialect import constructs, data, dtypes
from headrace.dialect.symbols import Size

_FUNCTIONS = "abs bool complex divmod float int len max min pow range round sum"
_BUILTINS = {name: getattr(builtins, name) for name in _FUNCTIONS.split()}
_NAMESPACE = {**_BUILTINS, "math": math, "np": np, "_hr": constructs}
_MEMBERS = {
    "math": {name for name in vars(math) if is_name(name)},
    "np": {
        "where",
        *(name for name, x in vars(np).items() if isinstance(x, np.ufunc | float)),
        *(name for name, x in vars(dtypes).items() if isinstance(x, data.Scalar)),
    },
}


class Kind(Enum):
    ARRAY = "an array"
    SCALAR = "a scalar argument"
    STREAM = "a stream"
    INDEX = "a map's index"


@dataclass(frozen=True)
class Declared:
    kind: Kind
    dtype: np.dtype[Any]
    rank: int = 0


@dataclass
class Shared:
    """What all parts of one graph have in common."""

    listing: Listing
    objects: dict[str, Any] = field(default_factory=_NAMESPACE.copy)
    symbols: set[str] = field(default_factory=set)
    added: "list[Names]" = field(default_factory=list)  # Those of each node and edge.

    def hold(self, value: object) -> str:
        """A name by which the program finds a Python object."""
        name = f"_object{len(self.objects)}"
        self.objects[name] = value
        return name


@dataclass(frozen=True)
class Names:
    """The containers and map indices that are visible at one place."""

    shared: Shared
    where: str
    visible: ChainMap[str, Declared] = field(default_factory=ChainMap)
    state: int = ENTRY
    # An edge may define a symbol later, so these are checked when the graph is whole.
    wanted: list[tuple[str, Text]] = field(default_factory=list)  # Must be symbols.
    mentioned: list[tuple[str, Text]] = field(default_factory=list)  # In native code; may be.
    inner: list[str] = field(default_factory=list)  # Bound here, and must not be the graph's.

    def of_state(self, state: int, where: str) -> "Names":
        return Names(self.shared, where, self.visible.new_child(), state)

    def inside(self, place: str) -> "Names":
        return self.of_state(self.state, f"{self.where}, {place}")

    def accept(self) -> int:
        """Makes this place a part of the graph. Gives a new line of the listing that names it."""
        self.shared.added.append(self)
        self.shared.listing.lines.append(f"{self.where}\n")
        return len(self.shared.listing.lines)

    def placed(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return trees.located(block, self.accept())

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.where}: {problem}")

    def text(self, given: object, role: str) -> Text:
        where = f"{self.where}, {role}"
        given = int(given) if isinstance(given, np.integer) else given
        if not isinstance(given, str | int | Size):
            raise TypeError(f"{where}: a string is needed, not {given!r}")
        return Text(where, given, self.shared.listing)

    def require_new(self, name: str) -> None:
        if not is_name(name) or name in _NAMESPACE:
            raise self.error(
                f"{name!r} cannot be a name: it must be an identifier with no leading underscore, "
                "and not that of a function or a module"
            )
        if name in self.visible:
            raise self.error(f"{name} is already {self.visible[name].kind.value}")
        if name in self.shared.symbols:
            raise self.error(f"{name} is already a symbol")
        if self.state != ENTRY:
            self.inner.append(name)

    def declare(self, name: str, declared: Declared) -> None:
        self.require_new(name)
        self.visible[name] = declared

    def value(self, given: object, role: str) -> ast.expr:
        """An expression in symbols and in single elements of containers."""
        text = self.text(given, role)
        return self.resolved(text, text.expression())

    def resolved(self, text: Text, tree: ast.expr) -> ast.expr:
        """`tree`, reading each integer as Python's own, so that no arithmetic wraps around."""
        self.want(text, free_names(text, tree, self.visible))
        return _Elements(self, text).visit(tree)  # type: ignore[no-any-return]

    def want(self, text: Text, symbols: Collection[str]) -> None:
        self.wanted.extend((name, text) for name in sorted(symbols))

    def indices(self, text: Text, name: str, subset: ast.expr | None) -> list[ast.expr]:
        """The parts of a subset, one for each dimension."""
        parts = subset.elts if isinstance(subset, ast.Tuple) else [subset] if subset else []
        if len(parts) != (rank := self.visible[name].rank):
            raise text.error(f"{name} has {rank} dimensions, and the subset {len(parts)}")
        return parts

    def function(self, given: object, role: str) -> ast.Lambda:
        text = self.text(given, role)
        tree = text.function()
        if others := free_names(text, tree.body, [x.arg for x in tree.args.args]):
            raise text.error(f"the function may use only its arguments, not {min(others)}")
        return tree


class _Elements(ast.NodeTransformer):
    def __init__(self, names: Names, text: Text) -> None:
        self._names, self._text = names, text

    def visit_Name(self, node: ast.Name) -> ast.expr:
        declared = self._names.visible.get(node.id)
        return node if declared is None or declared.kind is Kind.INDEX else self._load(node, None)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if not isinstance(node.value, ast.Name) or node.value.id not in self._names.visible:
            raise self._text.error(f"{ast.unparse(node.value)} is no declared container")
        return self._load(node.value, node.slice)

    def visit_Slice(self, node: ast.AST) -> ast.expr:
        raise self._text.error("a number is needed where there are several")

    visit_Tuple = visit_Slice

    def _load(self, name: ast.Name, subset: ast.expr | None) -> ast.expr:
        declared = self._names.visible[name.id]
        if declared.kind is Kind.STREAM:
            raise self._text.error(f"{name.id} is a stream, which has no elements to read")
        indices = [self.visit(x) for x in self._names.indices(self._text, name.id, subset)]
        element: ast.expr = name
        if declared.kind is Kind.ARRAY:
            element = trees.item(name, trees.tuple_of(indices))
        return trees.call("int", element) if declared.dtype.kind in "iu" else element


def free_names(text: Text, tree: ast.AST, bound: Collection[str]) -> set[str]:
    """The variables that are not `bound`. Only functions without effects may be called."""
    return {name for name in _variables(text, tree) if name not in bound}


def _variables(text: Text, node: ast.AST) -> Iterator[str]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(function, arguments):
            _check_call(text, function, len(arguments))
            children = list(arguments)
        case ast.Attribute(ast.Name(module), member, ast.Load()) if member in _MEMBERS.get(
            module, ()
        ):
            return
        case ast.Attribute() if node.attr not in ("real", "imag") or isinstance(
            node.ctx, ast.Store
        ):
            raise text.error(f"{ast.unparse(node)} is not allowed")
        case ast.Name(name):
            yield name
    for child in children:
        yield from _variables(text, child)


def _check_call(text: Text, function: ast.expr, count: int) -> None:
    match function:
        case ast.Name(name) if name in _BUILTINS:
            return
        case ast.Attribute(ast.Name(module), member) if member in _MEMBERS.get(module, ()):
            # A further argument would be an output.
            needed = getattr(vars(np)[member], "nin", count) if module == "np" else count
            if count != needed:
                raise text.error(f"np.{member} takes {needed} arguments")
            return
    raise text.error(
        f"{ast.unparse(function)} is no known function; "
        f"there are NumPy's ufuncs and types (np.), math's, and {', '.join(_BUILTINS)}"
    )
