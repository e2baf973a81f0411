"""The dataflow dialect: symbols, maps, tasklets, streams and callbacks, on top of plain NumPy."""

import importlib
import pkgutil

from headrace.frontend.dialect.translator import translate_call, translate_definition

__all__ = ["translate_call", "translate_definition"]

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):  # Each registers its functions.
    importlib.import_module(_module.name)
