"""The C with OpenMP that every program has, and that runs on the processor of its caller."""
