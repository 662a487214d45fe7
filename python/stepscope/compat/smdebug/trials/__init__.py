"""Trials: what a job has saved, for rules and notebooks to read."""

from .profiler_trial import ProfilerTrial
from .utils import create_trial

__all__ = ["ProfilerTrial", "create_trial"]
