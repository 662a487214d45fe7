"""Finer recording of a few steps."""
