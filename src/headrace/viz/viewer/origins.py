"""For each box, the lines of source behind it, and the generated lines that it became."""

import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from headrace.ir import Node, Source
from headrace.runtime import definitions
from headrace.targets.base import Program
from headrace.viz.viewer.boxes import Box

_CONTEXT = 2  # Lines of source around each that a node names.


class GeneratedLines:
    """Numbers of lines of `program.source`, from 0. `root` is the box of the program's graph."""

    def __init__(self, program: Program, root: Box) -> None:
        self._of_node: dict[Node, set[int]] = defaultdict(set)
        self._of_source: dict[Source, set[int]] = defaultdict(set)
        sources = dict(_inherited_sources(root, Source()))
        for listing in program.listings:
            claimed: set[int] = set()
            for node, numbers in listing.located(program.source):  # Inner statements come first.
                self._of_node[node].update(numbers)
                if (source := sources.get(node, node.source)).line:
                    self._of_source[source].update(set(numbers) - claimed)
                    claimed.update(numbers)

    def by_source(self, box: Box) -> set[int]:
        """For a stage before lowering, whose nodes are gone."""
        return set[int]().union(*(self._of_source.get(x, ()) for x in sources_of(box)))

    def by_node(self, box: Box, around: set[int]) -> dict[Box, set[int]]:
        """For the boxes of the printed graph. `around` is the code of what holds `box`."""
        own = set[int]().union(*(self._of_node.get(x, ()) for x in box.nodes))
        if box.nodes and not own:  # A printer has rewritten it, as in a vector loop.
            own = self.by_source(box) & around or around
        found = {box: set(own)}
        for child in box.children:
            found |= self.by_node(child, own or around)
            found[box] |= found[child]
        return found


def _inherited_sources(box: Box, source: Source) -> Iterator[tuple[Node, Source]]:
    """A node that lowering made with no line takes that of the node around it."""
    for node in box.nodes:
        source = node.source if node.source.line else source
        yield node, source
    for child in box.children:
        yield from _inherited_sources(child, source)


def sources_of(box: Box) -> list[Source]:
    found = (node.source for inner in box.walk() for node in inner.nodes if node.source.line)
    return list(dict.fromkeys(found))


def source_lines(file: str) -> list[str]:
    """A loaded graph may name any file, so only Python's sources get into a page."""
    is_source = file.endswith(".py") or file in linecache.cache or file.startswith("<")
    return definitions.lines_of(file) if is_source else []


def excerpts(sources: Iterable[Source]) -> dict[str, dict[int, str]]:
    """By file and number, the lines around `sources`. A file that is gone has none."""
    found: dict[str, dict[int, str]] = {}
    for source in sources:
        lines = source_lines(source.file)
        near = range(max(source.line - _CONTEXT, 1), min(source.line + _CONTEXT, len(lines)) + 1)
        found.setdefault(source.file, {}).update({k: lines[k - 1].rstrip() for k in near})
    return found


def runs(numbers: set[int]) -> list[tuple[int, int]]:
    """The first and last of each run of consecutive numbers."""
    groups = (list(x) for _, x in groupby(enumerate(sorted(numbers)), lambda x: x[1] - x[0]))
    return [(x[0][1], x[-1][1]) for x in groups]
