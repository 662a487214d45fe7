"""Analyses of a profiled job."""
