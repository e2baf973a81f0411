"""One program a file: its `GROUP`, its `kernel`, and `arguments("small")` or `("large")`."""
