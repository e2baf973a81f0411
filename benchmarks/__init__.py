"""Whole programs in plain NumPy, and the commands that time them."""
