"""Rewrites that send work to GPUs and FPGAs."""
