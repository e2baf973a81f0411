"""The algebra of matrix products."""
