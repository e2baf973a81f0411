"""Compares `headrace.fd` with Devito on random equations."""
