"""Rewrites that compute less."""
