"""Trials: what a job has saved, for rules and notebooks to read."""
