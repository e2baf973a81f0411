"""The toolchain, the disk cache, and loading and calling binaries. Knows nothing of graphs."""
