"""Starts the agent in a process, and notes the exception that ends it."""
