"""Saves tensors and their statistics, whatever the framework."""
