"""No module imports itself by way of others, and none hides an import in a string."""

import ast
import graphlib
from pathlib import Path

import pytest

import headrace

ROOT = Path(headrace.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_bytes())
    )
    for path in ROOT.rglob("*.py")
}
# Each loads a part of its own package, by a name that a user or a folder's listing gives.
LOAD_BY_NAME = {
    "headrace",
    "headrace.frontend",
    "headrace.frontend.dialect",
    "headrace.targets.choice",
    "headrace.transforms",
}


def imported(node):
    """Also inside functions, but not what only a type checker imports."""
    if isinstance(node, ast.Import):
        yield from (x.name for x in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level
        names = (f"{node.module}.{x.name}" for x in node.names)
        yield from (name if name in TREES else node.module for name in names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_there_is_no_circle():
    graph = {name: {*imported(tree)} & TREES.keys() for name, tree in TREES.items()}
    assert "headrace.api.ranks" in graph["headrace.api.jit"]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def names_own_module(node):
    loaders = "import_module", "resolve_name", "__import__"
    if not (isinstance(node, ast.Call) and ast.unparse(node.func).endswith(loaders)):
        return False
    text = ast.unparse(node.args[0])
    return any(x in text for x in ("headrace", "__name__", "__package__"))


def test_no_import_hides_in_a_string():
    found = {name for name, tree in TREES.items() if any(map(names_own_module, ast.walk(tree)))}
    assert found and not found - LOAD_BY_NAME
