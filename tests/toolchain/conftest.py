from tests.calls.conftest import builds, compiler, empty_cache, run, start, write  # noqa: F401
