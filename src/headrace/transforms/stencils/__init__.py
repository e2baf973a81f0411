"""Rewrites of stencils."""
