"""Rewrites of graphs, one a file, and the pipelines that apply them."""
