"""Policies that split, join and reorder loops."""
