"""Library nodes and their portable expansions. Targets register faster ones."""

from headrace.library.expansions import EXPANSIONS, Surroundings, Unsuitable, expansion
from headrace.library.reduce import Reduce

__all__ = ["EXPANSIONS", "Reduce", "Surroundings", "Unsuitable", "expansion"]
