"""Rewrites of sums, extremes and other writes with conflict resolution."""
