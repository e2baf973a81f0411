"""Policies that choose where values are kept, and in which layout."""
