"""Random programs, run by NumPy and by each stage of the compiler, which must all agree.

`python -m tests.differential --programs 5000` is the long mode, and `test_programs.py` the
quick one.
"""
