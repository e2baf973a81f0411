"""The edits of loops and storage from which schedules are made. Each records a step of the plan.

One raises `Refusal` if it would change the program's meaning, unless its docstring leaves that to
the analysis from which its arguments come. Whether it pays is for the policies to decide.
"""
