"""Policies that give loops threads and vectors."""
