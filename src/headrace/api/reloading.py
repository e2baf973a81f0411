"""Lets IPython's `%autoreload` update a decorated function, as it does a plain one.

It patches old functions in place, so that `from module import f` follows the file. It knows
nothing of other objects, which would go on running the old code.
"""

import weakref
from collections import defaultdict

from headrace.api.pickling import Portable, named
from headrace.runtime import sources

_versions = defaultdict[tuple[type, str, str], weakref.WeakSet[Portable]](weakref.WeakSet)


def supersede(new: Portable) -> None:
    """While a module is being reloaded automatically, turns earlier versions into this one."""
    module, name = new.__module__, new.__qualname__
    if "<" in name:  # Closures and lambdas share a name without being versions of each other.
        return
    versions = _versions[type(new), module, name]
    callers = (str(frame.f_globals.get("__name__")) for frame in sources.running())
    if versions and any(x.startswith("IPython.extensions.") for x in callers):
        for old in versions:
            if named(module, name) is new.__wrapped__:  # It may be wrapped with several options.
                old.__wrapped__ = new.__wrapped__
            else:
                old.__dict__ = vars(new)
    versions.add(new)
