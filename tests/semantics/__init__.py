"""Programs that an optimizer is likely to get wrong.

Each file lists `CASES`: pairs of a function and a factory of its arguments.
"""
