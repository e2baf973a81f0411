"""Policies that take out of a loop what it carries from one iteration to the next."""
