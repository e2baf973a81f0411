"""The way from a call to its result: caching, binding, errors, threads and processes."""
