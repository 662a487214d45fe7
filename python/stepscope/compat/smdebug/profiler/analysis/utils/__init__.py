"""Data frames, their statistics, and merged timelines."""
