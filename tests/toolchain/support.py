import shutil

import pytest

from headrace.runtime import compilers, features, zig


def needs(*programs):
    absent = [x for x in programs if not shutil.which(x)]
    return pytest.mark.skipif(bool(absent), reason=f"needs {' and '.join(absent)}")


def has_openmp():
    return features.has_openmp(compilers.require())


needs_zig = pytest.mark.skipif(not zig.program(), reason="needs the ziglang wheel")
needs_a_systems_compiler = pytest.mark.skipif(
    compilers.require().is_zig, reason="needs a C compiler of the system's"
)

# Values for CC. The last has no `_Float16` on x86, and neither has clang before version 15.
CLANGS = [pytest.param("clang", marks=needs("clang")), pytest.param(zig.NAME, marks=needs_zig)]
_OLD_GCC = next(filter(shutil.which, ("gcc-10", "gcc-11")), "gcc-10")
OTHERS = [*CLANGS, pytest.param(_OLD_GCC, marks=needs(_OLD_GCC))]
