"""The C that every program has, and that runs on the processor of its caller."""
