"""Rewrites that let loops with checks run in parallel, and still raise as Python does."""
