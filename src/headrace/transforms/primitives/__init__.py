"""The edits of loops and storage from which every schedule is made.

Each raises `Refusal` if it would change the program's meaning, and else records a step of the plan.
Whether it pays is for the policies to decide.
"""
