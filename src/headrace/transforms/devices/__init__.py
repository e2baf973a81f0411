"""Rewrites that send work to GPUs, FPGAs and MPI ranks."""
