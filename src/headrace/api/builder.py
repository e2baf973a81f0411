"""`Builder`: an SDFG from containers, states and edges, with no Python function."""

from headrace.api import driver
from headrace.api.options import Libraries, parse_options
from headrace.api.reporting import UserFramesOnly, compiling
from headrace.api.sdfg import SDFG, from_translation
from headrace.builder.program import Program


class Builder(Program):
    """Collects the parts of a graph. Its arguments are in the order in which they are added."""

    __module__ = "headrace"

    def build(self, *, strict: bool = False, libraries: Libraries | None = None) -> SDFG:
        """The graph as it stands, neither simplified nor optimized. The options are `jit`'s."""
        options = parse_options(None, strict, libraries)
        assembly = self._assemble()
        settings = driver.settings_for(options)
        with UserFramesOnly(), compiling(assembly.name):
            return from_translation(assembly.translate(options.strict), settings, simplify=False)
