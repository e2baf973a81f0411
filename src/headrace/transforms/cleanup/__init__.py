"""Rewrites that remove what is idle, and write out what is nested."""
