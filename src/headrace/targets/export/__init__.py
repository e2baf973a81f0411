"""A program as a C library, which `headrace export` writes."""
