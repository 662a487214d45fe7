"""Readers of system metrics and framework events."""
