"""Python's own operators and functions, one family a file."""
